"""MatrixMarket files, through SciPy.

Its reader takes memory for the sizes that a file claims, writes past the end of a symmetric
array that is not square, and reads "0,5" as 0. So every line is checked before it sees any.
"""

import io
import re
from collections.abc import Iterable

from fastgibbs._data.readers.arrays import Matrix, check_sparse_size, read_with_scipy
from fastgibbs._data.readers.text import Line, quote

_BANNER = re.compile(
    r"%%?matrixmarket matrix (coordinate|array) (real|double|integer|unsigned-integer|pattern) "
    r"(general|symmetric|skew-symmetric)"
)
_COUNT = "[0-9]{1,18}"
_VALUE = r"-?(([0-9]+(\.[0-9]*)?|\.[0-9]+)(e[+-]?[0-9]+)?|nan|inf(inity)?)"


def is_matrix_market(first_lines: list[Line]) -> bool:
    """Tell whether a file that starts with these lines is in this format."""
    return any(re.match(r"\s*%%?matrixmarket\b", text, re.I) for _, text in first_lines)


def read_matrix_market(lines: Iterable[Line]) -> Matrix:
    """Return the matrix, as a dense or a sparse array."""
    import scipy.io

    tidy = ((line, " ".join(text.lower().split())) for line, text in lines)
    line, text = next((row for row in tidy if is_matrix_market([row])), (1, ""))
    if not (banner := _BANNER.fullmatch(text)) or banner.group(1, 2) == ("array", "pattern"):
        raise ValueError(
            f"line {line} is {quote(text)}; a MatrixMarket file of real values starts with a line "
            "such as '%%MatrixMarket matrix coordinate real general'"
        )
    layout, field, symmetry = banner.groups()
    is_sparse = layout == "coordinate"
    body = (row for row in tidy if row[1] and row[1][0] not in "%#")

    line, size = next(body, (line + 1, ""))
    if not re.fullmatch(" ".join([_COUNT] * (2 + is_sparse)), size):
        wanted = "rows, columns and entries" if is_sparse else "rows and columns"
        raise ValueError(f"line {line} is {quote(size)}; expected the numbers of {wanted}")
    n_rows, width, *count = map(int, size.split())
    if not n_rows * width or (symmetry != "general" and n_rows != width):
        raise ValueError(f"line {line} claims a {symmetry} matrix of {n_rows} by {width}")
    below = n_rows * (n_rows - 1) // 2
    n_dense = {"general": n_rows * width, "symmetric": below + n_rows, "skew-symmetric": below}
    n_claimed = count[0] if is_sparse else n_dense[symmetry]

    entry = re.compile(" ".join([_COUNT] * (2 * is_sparse) + [_VALUE] * (field != "pattern")))
    field = "pattern" if field == "pattern" else "real"
    content = io.BytesIO()
    content.write(f"%%MatrixMarket matrix {layout} {field} {symmetry}\n{size}\n".encode())
    n_entries = 0
    for line, text in body:
        text = f" {text}".replace(" +", " ")[1:]
        if not entry.fullmatch(text):
            example = ("2 1 " * is_sparse + "0.5" * (field != "pattern")).strip()
            raise ValueError(f"line {line} is {quote(text)}; expected an entry such as '{example}'")
        if is_sparse:
            row, column = map(int, text.split()[:2])
            if not (0 < row <= n_rows and 0 < column <= width):
                raise ValueError(
                    f"line {line} is {quote(text)}; number the rows from 1 to {n_rows}, "
                    f"and the columns from 1 to {width}"
                )
        content.write(f"{text}\n".encode())
        n_entries += 1
    if n_entries != n_claimed:
        raise ValueError(
            f"the header claims {n_claimed:,} entries, and the file holds {n_entries:,}; "
            "it is cut short, or its header needs correcting"
        )
    check_sparse_size(n_rows, width, n_entries)
    content.seek(0)
    matrix = read_with_scipy(scipy.io.mmread, content)
    if is_sparse and symmetry != "general" and matrix.tocsr().nnz < matrix.nnz:
        raise ValueError(f"the matrix is {symmetry}, and a pair is listed twice; list each once")
    return matrix

"""`read_model`: models from our own files and from other people's."""

import itertools
import os
from typing import Any

from fastgibbs._readers.maxcut import read_edge_list
from fastgibbs._readers.text import read_lines, without_comments
from fastgibbs._readers.uai import read_uai
from fastgibbs._storage.archive import read_archive
from fastgibbs._storage.codecs import model_from_arrays, snapshot_from_arrays
from fastgibbs._storage.streams import ZIP_MAGIC, PathLike, reading


def read_model(path: PathLike) -> Any:
    """Read a model from one of our files, a UAI Markov network, or a max-cut edge list.

    The content decides the format, not the suffix, and the file may be gzipped.

    Parameters
    ----------
    path : str or path-like

    Returns
    -------
    RBM, BoltzmannMachine, Ising or DBN
        For a file from `save`, the model in it, also if it holds chains. For a binary pairwise
        UAI network, a sparse `BoltzmannMachine` with the same probabilities and the same Z. For
        a Gset or Biq Mac edge list, a sparse `Ising` model whose energy is minus the cut.

    Raises
    ------
    ValueError
        If the file is damaged, or holds what these models cannot express.

    Examples
    --------
    >>> import pathlib, tempfile, fastgibbs as fg
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "triangle.txt")
    ...     _ = path.write_text("3 3\\n1 2 1\\n2 3 1\\n1 3 5\\n")
    ...     model = fg.read_model(path)
    >>> float(-model.energy([1, -1, -1]))
    6.0
    """
    if os.path.isdir(os.path.expanduser(path)):
        raise ValueError(f"{path} is a folder; open a store with fastgibbs.load")
    with reading(path) as (stream, start):
        if start.startswith(ZIP_MAGIC):
            content, arrays = read_archive(stream, start)
            if content["class"] == "Chains":
                return snapshot_from_arrays(content, arrays).model
            return model_from_arrays(content, arrays)
        lines = without_comments(read_lines(stream))
        first = next(lines, (0, ""))
        is_uai = first[1].lstrip().upper().startswith(("MARKOV", "BAYES"))
        return (read_uai if is_uai else read_edge_list)(itertools.chain([first], lines))

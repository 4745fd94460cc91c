"""Constrained problems in dimod's files, read by dimod's own readers. Nothing is unpickled."""

import re
import struct
import zipfile
import zlib
from pathlib import Path
from typing import Any

from fastgibbs._extras import require
from fastgibbs._runs.storage.streams import reading

_CQM_MAGIC = b"DIMODCQM"
_FIRST_BYTES = 2**16
_LP_COMMENT = re.compile(rb"\\.*")
_LP_START = re.compile(rb"\s*(m(in|ax)imi[sz]e\s*\n|m(in|ax)\w*\s+\w+\s*:)", re.IGNORECASE)
_LP_END = re.compile(rb"(^|\s)end\s*\Z", re.IGNORECASE)
_DAMAGE = (
    ValueError,
    TypeError,
    LookupError,
    ArithmeticError,
    RuntimeError,
    EOFError,
    struct.error,
    zipfile.BadZipFile,
    zlib.error,
)


def read_constrained(path: Path) -> Any:
    """Return the constrained model in a CQM or an LP file, and None for any other file."""
    if not path.expanduser().is_file():  # A look into a pipe would use up its content.
        return None
    with reading(path) as (stream, start):
        content = stream.read(_FIRST_BYTES)
        is_named_lp = path.name.lower().removesuffix(".gz").endswith(".lp")
        if not (start == _CQM_MAGIC or is_named_lp or _LP_START.match(_statements(content))):
            return None
        content += stream.read()
        dimod = require("dimod", "dimod")
        if start != _CQM_MAGIC and not _LP_END.search(_statements(content)):
            raise ValueError("an LP file ends with 'End'; this is cut short, or in another format")
        try:
            if start == _CQM_MAGIC:
                cqm = dimod.ConstrainedQuadraticModel.from_file(content)
            else:
                cqm = dimod.lp.loads(content.decode("utf-8-sig"))
        except _DAMAGE as error:
            raise ValueError(
                f"dimod cannot read this model, which may be damaged: {error}"
            ) from None
        if not len(cqm.variables):
            raise ValueError("the model has no variables")
        return cqm


def _statements(content: bytes) -> bytes:
    return _LP_COMMENT.sub(b"", content)

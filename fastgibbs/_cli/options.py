"""Arguments that several commands share. They bear the API's names; None means its default."""

import re
import shlex
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from typer import Argument, Option

from fastgibbs._chains.samplers import (
    BlockGibbs,
    RandomScan,
    Sampler,
    SwendsenWang,
    SystematicScan,
    Tempering,
    Wolff,
)
from fastgibbs._data.readers import read_model
from fastgibbs._data.readers.data import Contents, read_contents
from fastgibbs._data.sequence_weights import sequence_weights
from fastgibbs._dbn import DBN
from fastgibbs._models import Model


class Scan(StrEnum):
    block = "block"
    random = "random"
    systematic = "systematic"
    swendsen_wang = "swendsen-wang"
    wolff = "wolff"


_SCANS = {
    Scan.block: BlockGibbs,
    Scan.random: RandomScan,
    Scan.systematic: SystematicScan,
    Scan.swendsen_wang: SwendsenWang,
    Scan.wolff: Wolff,
}

ModelFile = Annotated[
    Path, Argument(metavar="MODEL", help="A saved model, a UAI network or a max-cut edge list.")
]
Json = Annotated[bool, Option("--json", help="Print the result as one JSON object.")]
Seed = Annotated[int | None, Option(help="The same seed gives the same result.")]
Threads = Annotated[int | None, Option(help="The most threads to use.")]
Progress = Annotated[
    bool | None, Option("--progress/--no-progress", help="By default, a bar shows in a terminal.")
]
Store = Annotated[
    str | None,  # As a Path, a URL would pass for a local folder.
    Option(metavar="FOLDER", help="Keep checkpoints here. The same command again resumes the run."),
]
Shape = Annotated[
    str | None, Option(metavar="ROWSxCOLUMNS", help="The shape of one image in the picture.")
]

Beta = Annotated[float, Option(help="The inverse temperature.")]
Chains = Annotated[int | None, Option(help="The number of chains.")]
ScanName = Annotated[
    Scan | None, Option(help="By default, block for RBMs and sparse models, else systematic.")
]
Replicas = Annotated[int | None, Option(help="Use tempering, with this many temperatures.")]

Scale = Annotated[float | None, Option(help="Divide the data by this to get probabilities.")]
Threshold = Annotated[float | None, Option(help="Read values above this as 1, and others as 0.")]
Key = Annotated[str | None, Option(help="The array to read from a .npz or MATLAB file.")]
Header = Annotated[
    bool | None, Option("--header/--no-header", help="Whether a table's first row holds names.")
]
SkipLines = Annotated[int | None, Option(help="Lines to pass over at the top of a table.")]
DropColumns = Annotated[
    str | None, Option(metavar="A,B", help="Columns to leave out: names, or positions from 0.")
]
Categorical = Annotated[
    bool, Option("--categorical", help="Take each different value of a column as a category.")
]
States = Annotated[int | None, Option(help="The table holds codes from 0, of so many states.")]
Alphabet = Annotated[
    str | None,
    Option(help="An alignment's letters in the order of their codes, or protein, rna, dna."),
]
Identity = Annotated[
    float | None, Option(help="Sequences at least so identical share one weight; by default 0.8.")
]
Unweighted = Annotated[bool, Option("--unweighted", help="Give every sequence the weight 1.")]

# How read_data's advice is spelled here.
_FLAGS: dict[str, str | Callable[[re.Match[str]], str]] = {
    r"header=True": "--header",
    r"header=False": "--no-header",
    r"drop_columns=\[\]": '--drop-columns ""',
    r"drop_columns=\[(.+?)\]": lambda found: f"--drop-columns {_as_one_word(found[1])}",
    r"drop_columns": "--drop-columns",
    r"skip_lines=": "--skip-lines ",
    r"categorical=True": "--categorical",
    r"n_states=": "--n-states ",
    r"\b(scale|threshold|key|alphabet)=": r"--\1 ",
}


def given(**options: Any) -> dict[str, Any]:
    """Return the options that the user gave, so that the API's defaults hold for the others."""
    return {name: value for name, value in options.items() if value is not None}


def make_sampler(scan: Scan | None, n_replicas: int | None) -> Sampler | None:
    """Return the sampler that --sampler and --n-replicas stand for."""
    sampler = None if scan is None else _SCANS[scan]()
    return sampler if n_replicas is None else Tempering(sampler=sampler, n_replicas=n_replicas)


def model_in(path: Path) -> Model:
    """Read a model that has an energy."""
    model = read_model(path)
    if isinstance(model, DBN):
        raise ValueError(f"{path} holds a DBN, which has no energy; use DBN.generate in Python")
    return model


def refuse_flags(what: str, **options: Any) -> None:
    """Raise if any of these options was given."""
    for name in given(**options):
        raise ValueError(f"--{name.replace('_', '-')} does not apply to {what}; leave it out")


def states_of(model: Model | None) -> np.ndarray | None:
    """Return the numbers of states that a model's data has, if that is codes."""
    return None if model is None or model._coding.is_binary else model._coding.n_states


def data_in(path: Path, drop_columns: str | None, **options: Any) -> Contents:
    """Read data, and word any advice in flags."""
    drop = None
    if drop_columns is not None:
        names = filter(None, map(str.strip, drop_columns.split(",")))
        drop = [int(name) if re.fullmatch(r"-?\d+", name) else name for name in names]
    try:
        return read_contents(path, **given(drop_columns=drop, **options))
    except ValueError as error:
        advice = str(error).removeprefix(f"{path}: ")
        for keyword, flag in _FLAGS.items():
            advice = re.sub(keyword, flag, advice)
        raise ValueError(f"{path}: {advice}") from None


def row_weights(
    data: Contents,
    identity: float | None,
    unweighted: bool,
    threads: int | None,
    progress: bool | None,
) -> np.ndarray | None:
    """Return the weights of an alignment's sequences. A table's rows have none."""
    if not data.is_alignment or unweighted:
        refuse_flags("--unweighted" if unweighted else "a table", identity=identity)
        return None
    return sequence_weights(
        data.values, **given(identity=identity), threads=threads, progress=progress
    )


def coding_facts(data: Contents, weights: np.ndarray | None) -> dict[str, Any]:
    """Return what to report of categorical data. A model's file does not keep its labels."""
    if data.labels is None:
        return {}
    are_codes = all(labels == list(range(len(labels))) for labels in data.labels)
    return {
        "alphabet": "".join(data.labels[0]) if data.is_alignment else None,
        "categories": None if data.is_alignment or are_codes else data.labels,
        "effective_rows": None if weights is None else round(weights.sum(), 1),
    }


def _as_one_word(columns: str) -> str:
    """Return the items of a list such as ['name', 3] as a shell's argument."""
    return shlex.quote(",".join(column.strip("'\"") for column in columns.split(", ")))

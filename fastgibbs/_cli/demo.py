"""A first run that needs no data and no extra: learn bars and stripes, and sample them."""

import itertools
import math
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from typer import Option

from fastgibbs import _sampling, exact, plot
from fastgibbs._cli import options as opt
from fastgibbs._cli import outputs
from fastgibbs._cli.printing import report
from fastgibbs._learning import minibatch

_SIDE = 4
_N_HIDDEN = 64
_N_SAMPLES = 1000
_N_SHOWN = 8


def demo(
    picture: Annotated[
        Path | None, Option(help="Draw samples in this .png, .pdf or .svg file.")
    ] = None,
    seed: Annotated[int, Option(help="The same seed gives the same result.")] = 0,
    threads: opt.Threads = None,
    progress: opt.Progress = None,
    as_json: opt.Json = False,
) -> None:
    """Train an RBM on bars and stripes, sample it and score it."""

    def say(text: str) -> None:
        if not as_json:
            print(text, end="\n\n", flush=True)

    outputs.check_picture(picture, [])
    data = _bars_and_stripes()
    say(f"The data are all {len(data)} images of {_SIDE}x{_SIDE} bars or stripes, such as:")
    say(_as_text(data[2::3][:_N_SHOWN]))
    say(f"Training an RBM with {_N_HIDDEN} hidden units. A first run also compiles the kernels.")
    common: dict[str, Any] = {"seed": seed, "threads": threads, "progress": progress}
    model = minibatch.fit(
        data,
        _N_HIDDEN,
        method=minibatch.CD(15),  # Persistent chains would seldom cross between such sharp modes.
        epochs=3000,
        learning_rate=lambda done: 1.5 * (1 - done) ** 2,
        weight_decay=1e-4,  # These are all the images there are, so overfitting is the aim.
        **common,
    ).model
    trace = _sampling.sample(model, 1, n_chains=_N_SAMPLES, **common)
    samples = trace.states[:, 0, : model.n_visible]
    in_data = float((samples[:, None] == data).all(axis=2).any(axis=1).mean())
    score = exact.log_likelihood(model, data).value
    best = -math.log(len(data))
    if picture:
        outputs.write_picture(picture, plot.states(samples))

    say(f"Samples, from chains that started as noise ({in_data:.0%} of {_N_SAMPLES} are valid):")
    say(_as_text(samples[:_N_SHOWN]))
    if as_json:
        report({"log_likelihood": score, "best_possible": best, "valid_samples": in_data}, as_json)
    else:
        print(
            f"Exact log-likelihood: {score:.3f} nats. "
            f"Best possible: {best:.3f}. Coin flips: {-data.shape[1] * math.log(2):.3f}."
        )


def _bars_and_stripes() -> np.ndarray:
    """Return, once each, the images whose rows are all alike or whose columns are."""
    lines = np.array(list(itertools.product((0, 1), repeat=_SIDE)), dtype=np.int8)
    return np.unique(np.vstack([np.tile(lines, _SIDE), lines.repeat(_SIDE, axis=1)]), axis=0)


def _as_text(images: np.ndarray) -> str:
    """Draw images side by side, in ASCII, which every terminal shows."""
    pixels = np.where(images, "##", "..").reshape(-1, _SIDE, _SIDE).swapaxes(0, 1)
    return "\n".join("  " + "  ".join(map("".join, line)) for line in pixels)

"""The command that finds a model's log Z and marginals."""

import math
from enum import StrEnum
from typing import Annotated, Any

import numpy as np
from typer import Option

from fastgibbs import _inference, _sampling, exact
from fastgibbs._chains.samplers import Tempering
from fastgibbs._cli import inputs, outputs
from fastgibbs._cli import options as opt
from fastgibbs._cli.printing import report
from fastgibbs._inference.ais import ais
from fastgibbs._models import Model


class Way(StrEnum):
    exact = "exact"
    mean_field = "mean-field"
    belief_propagation = "belief-propagation"
    sample = "sample"


def infer(
    model_file: opt.ModelFile,
    method: Annotated[Way, Option(help="Exact needs a small model or a narrow graph.")] = Way.exact,
    beta: opt.Beta = 1.0,
    seed: opt.Seed = None,
    threads: opt.Threads = None,
    progress: opt.Progress = None,
    as_json: opt.Json = False,
) -> None:
    """Print a model's log Z, and the probability that each unit is on, or in each state."""
    model = inputs.model_in(model_file)
    options = opt.given(beta=beta, threads=threads, progress=progress)
    more: dict[str, Any] = {}
    if method == Way.exact:
        log_z = exact.log_partition(model, beta)
        marginals = exact.marginals(model, beta)
    elif method == Way.sample:
        estimate = ais(model, seed=seed, **options)
        trace = _sampling.sample(model, 4000, sampler=Tempering(), seed=seed, **options)
        on = trace.expectation(lambda states: model._coding.to_bits(states, "states"))
        log_z = estimate.value
        marginals = on.value
        more = {"log_z_stderr": estimate.stderr, "marginals_stderr": on.stderr}
    else:
        if method == Way.mean_field:
            q = _inference.mean_field(model, **options, **opt.given(seed=seed))
        else:
            q = _inference.belief_propagation(model, **options)
        log_z = q.log_z
        marginals = q.marginals
        more = {"converged": q.converged, "is_lower_bound": method == Way.mean_field}
    facts: dict[str, Any] = {"model": repr(model), "method": method.value, "log_z": log_z}
    facts |= {"log10_z": log_z / math.log(10), "marginals": marginals} | more
    if as_json:
        columns = model._columns.describe()
        facts |= {"names": columns["names"], "categories": columns["categories"]}
    elif model._columns:
        facts["marginals"] = facts["marginals_stderr"] = None
        facts["estimates"] = _by_name(model, marginals, more.get("marginals_stderr"))
    report(facts, as_json)


def _by_name(model: Model, marginals: np.ndarray, errors: np.ndarray | None) -> str:
    """Return a line for each marginal, with the name of its unit and the label of its value."""
    coding = model._coding
    names = outputs.unit_names(model)
    labels = outputs.unit_labels(model)
    rows = [["unit", "value", "probability", "" if errors is None else "stderr"]]
    for bit, (unit, code) in enumerate(zip(coding.unit_of, coding.code_of, strict=True)):
        error = "" if errors is None else f"{errors[bit]:.2g}"
        rows.append([str(names[unit]), str(labels[unit][code]), f"{marginals[bit]:.3g}", error])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)

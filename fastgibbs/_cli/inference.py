"""The command that finds a model's log Z and marginals."""

import math
from enum import StrEnum
from typing import Annotated, Any

from typer import Option

from fastgibbs import _inference, _sampling, exact
from fastgibbs._chains.samplers import Tempering
from fastgibbs._cli import options as opt
from fastgibbs._cli.printing import report
from fastgibbs._inference import likelihood
from fastgibbs._models.states import to_bits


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
    model, options = (
        opt.model_in(model_file),
        opt.given(beta=beta, threads=threads, progress=progress),
    )
    more: dict[str, Any] = {}
    if method == Way.exact:
        log_z, marginals = exact.log_partition(model, beta), exact.marginals(model, beta)
    elif method == Way.sample:
        estimate = likelihood.ais(model, seed=seed, **options)
        trace = _sampling.sample(model, 4000, sampler=Tempering(), seed=seed, **options)
        on = trace.expectation(lambda states: to_bits(model, states, "states"))
        log_z, marginals = estimate.value, on.value
        more = {"log_z_stderr": estimate.stderr, "marginals_stderr": on.stderr}
    else:
        if method == Way.mean_field:
            q = _inference.mean_field(model, **options, **opt.given(seed=seed))
        else:
            q = _inference.belief_propagation(model, **options)
        log_z, marginals = q.log_z, q.marginals
        more = {"converged": q.converged, "is_lower_bound": method == Way.mean_field}
    facts = {"model": repr(model), "method": method.value, "log_z": log_z}
    report(facts | {"log10_z": log_z / math.log(10), "marginals": marginals} | more, as_json)

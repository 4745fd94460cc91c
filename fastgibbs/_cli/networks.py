"""The command that learns a network from a table."""

import csv
import io
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from fastgibbs import _saving, plot
from fastgibbs._cli import options as opt
from fastgibbs._cli import outputs
from fastgibbs._cli.printing import report
from fastgibbs._networks import Edge, Network, Posterior, fit_network, posterior
from fastgibbs._networks.network import tail_of
from fastgibbs._storage.streams import replacing


class Method(StrEnum):
    likelihood = "likelihood"
    pseudolikelihood = "pseudolikelihood"


class Graph(StrEnum):
    select = "select"


def network(
    data_file: Annotated[
        Path, Argument(metavar="DATA", help="A table of two values. Cells may be missing.")
    ],
    output: Annotated[
        Path | None, Option("--output", "-o", help="Write all edges to this .csv file.")
    ] = None,
    picture: Annotated[
        Path | None, Option(help="Draw the network in this .png, .pdf or .svg file.")
    ] = None,
    save_model: Annotated[Path | None, Option(help="Save the fitted model to this file.")] = None,
    method: Annotated[Method | None, Option(help="By default, the likelihood.")] = None,
    graph: Annotated[Graph | None, Option(help="Choose a sparse graph by extended BIC.")] = None,
    l1: Annotated[float | None, Option("--l1", help="The L1 penalty.")] = None,
    l2: Annotated[float | None, Option("--l2", help="The L2 penalty.")] = None,
    ebic_gamma: Annotated[float | None, Option(help="Lower values select more edges.")] = None,
    n_draws: Annotated[
        int | None,
        Option("--n-draws", "-n", help="Sample the posterior instead, with so many draws a chain."),
    ] = None,
    prior_scale: Annotated[float | None, Option(help="The spread of the normal priors.")] = None,
    level: Annotated[float, Option(help="The probability of each interval.")] = 0.95,
    threshold: opt.Threshold = None,
    key: opt.Key = None,
    header: opt.Header = None,
    skip_lines: opt.SkipLines = None,
    drop_columns: opt.DropColumns = None,
    seed: opt.Seed = None,
    threads: opt.Threads = None,
    progress: opt.Progress = None,
    as_json: opt.Json = False,
) -> None:
    """Learn which columns of a table interact, and print the couplings with intervals."""
    fitting = opt.given(
        method=method and method.value, graph=graph and graph.value,
        l1=l1, l2=l2, ebic_gamma=ebic_gamma,
    )  # fmt: skip
    if n_draws is None and prior_scale is not None:
        raise ValueError("--prior-scale is for the posterior; give --n-draws too")
    if n_draws is not None and (unused := [*fitting, *opt.given(save_model=save_model)]):
        raise ValueError(f"--{unused[0].replace('_', '-')} is for a fit; leave it or --n-draws out")
    tail_of(level)
    outputs.check_output(output, [data_file], (".csv",))
    outputs.check_output(save_model, [data_file, output])
    outputs.check_picture(picture, [data_file, output, save_model])
    reading = opt.given(threshold=threshold, key=key, header=header, skip_lines=skip_lines)
    data, names = opt.named_data_in(data_file, drop_columns, **reading)
    common = opt.given(names=names, seed=seed, threads=threads, progress=progress)

    result: Network | Posterior
    facts: dict[str, Any]
    if n_draws is None:
        result = fit_network(data, **fitting, **common)
        facts = {"model": repr(result.model), "errors": result.errors, "approximate": None}
        if save_model:
            _saving.save(result.model, save_model)
    else:
        result = posterior(data, n_draws, **opt.given(prior_scale=prior_scale), **common)
        facts = {"model": repr(result.model(0, 0)), "errors": "posterior"}
        facts["approximate"] = result.approximate
    edges = result.edges(level)
    if output:
        _write_edges(output, edges)
    if picture:
        outputs.write_picture(picture, plot.network(result, level=level)[0])
    facts |= {
        "n_rows": len(data),
        "n_edges": len(edges),
        "converged": result.converged,
        "level": level,
        "seed": None if result.seed is None else str(result.seed),
        "output": output,
        "picture": picture,
    }
    table = {"edges": [edge._asdict() for edge in edges]} if as_json else {"estimates": edges}
    report(facts | table, as_json)


def _as_text(name: str) -> str:
    """Keep a spreadsheet from running a name as a formula."""
    return f"'{name}" if name.lstrip().startswith(("=", "+", "-", "@")) else name


def _write_edges(path: Path, edges: list[Edge]) -> None:
    text = io.StringIO()
    rows = ((_as_text(edge.first), _as_text(edge.second), *edge[2:]) for edge in edges)
    csv.writer(text).writerows([Edge._fields, *rows])
    with replacing(path) as file:
        file.write(text.getvalue().encode())

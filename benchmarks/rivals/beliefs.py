"""Other libraries' loopy belief propagation, for an `Ising` model at beta 1.

Each function does the set-up, and returns ``run(n_sweeps)``, which gives the marginals.
"""

from collections.abc import Callable
from types import SimpleNamespace

import numpy as np
from scipy import sparse

import fastgibbs as fg

Run = Callable[[int], np.ndarray]
_SPINS = np.array([-1.0, 1.0])


def _tables(model: fg.Ising) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the log-potentials of the units, the edges, and the log-potentials of those."""
    upper = sparse.triu(model.couplings, 1, format="coo")
    of_edges = upper.data[:, None, None] * np.outer(_SPINS, _SPINS)
    return np.outer(model.field, _SPINS), np.column_stack(upper.coords), of_edges


def pgmax(model: fg.Ising) -> Run:
    import jax
    import jax.extend.backend
    from pgmax import fgraph, fgroup, infer, vgroup

    # PGMax 0.6 asks for its backend under a name that JAX has since dropped.
    jax.lib.xla_bridge = SimpleNamespace(get_backend=jax.extend.backend.get_backend)
    of_units, edges, of_edges = _tables(model)
    units = vgroup.NDVarArray(num_states=2, shape=(model.n_units,))
    graph, names = fgraph.FactorGraph(variable_groups=units), units[:]
    ends = [[names[i], names[j]] for i, j in edges]
    graph.add_factors(fgroup.PairwiseFactorGroup(ends, log_potential_matrix=of_edges))
    inferer = infer.build_inferer(graph.bp_state, backend="bp")
    start = inferer.init(evidence_updates={units: of_units})
    sweep = jax.jit(lambda arrays: inferer.run(arrays, num_iters=1, damping=0.5, temperature=1.0))

    def run(n_sweeps: int) -> np.ndarray:
        arrays = start
        for _ in range(n_sweeps):
            arrays = sweep(arrays)
        return np.asarray(infer.get_marginals(inferer.get_beliefs(arrays))[units][:, 1])

    return run


def inferlo(model: fg.Ising) -> Run:
    from inferlo import PairWiseFiniteModel

    theirs = PairWiseFiniteModel.create(*_tables(model))
    return lambda n: theirs.infer(algorithm="message_passing", max_iter=n).marg_prob[:, 1]


def pygms(model: fg.Ising) -> Run:
    import pygms as gm
    from pygms.messagepass import LBP

    of_units, edges, of_edges = _tables(model)
    units = [gm.Var(k, 2) for k in range(model.n_units)]
    factors = [
        gm.Factor([unit], np.exp(table)) for unit, table in zip(units, of_units, strict=True)
    ]
    for (i, j), table in zip(edges, of_edges, strict=True):
        factors.append(gm.Factor([units[i], units[j]], np.exp(table)))
    theirs = gm.GraphModel(factors)
    return lambda n: np.array([belief.table[1] for belief in LBP(theirs, n)[1]])

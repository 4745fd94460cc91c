"""The single-site engines for models with categorical units, and what each would cost."""

from abc import abstractmethod
from weakref import WeakKeyDictionary

import numpy as np

from fastgibbs._chains.engines.energies import packed_energy
from fastgibbs._chains.engines.graphs import NEGLIGIBLE, graph_of, unit_graph
from fastgibbs._chains.engines.scan import ScanEngine
from fastgibbs._checks import check_memory
from fastgibbs._kernels.base.bits import n_words
from fastgibbs._kernels.sites import block_sweep, one_hot_sweep
from fastgibbs._kernels.sites.graph import make_rows, one_hot_quantum
from fastgibbs._kernels.sites.states import States
from fastgibbs._models import Model

_CACHED_TERMS = 2**18  # fit a core's own cache
_FEWEST_GROUPS = 4  # of many chains each, so that threads still have work
_FINE = 1e-5  # an error in a field

_quanta: WeakKeyDictionary[Model, float] = WeakKeyDictionary()


def _states(model: Model) -> States:
    coding = model._coding
    bits = np.flatnonzero(coding.allowed)
    firsts = np.searchsorted(bits, coding.starts)
    plane = 64 * n_words(coding.n_bits)
    return States(firsts.astype(np.int64), bits.astype(np.uint32), len(coding.n_states), plane)


def _quantum(model: Model) -> float:
    """Return the unit of fixed point in which the difference of two fields fits an int32."""
    if model not in _quanta:
        graph, stats = graph_of(model)
        quantum = stats.quantum
        if 2 * quantum * _n_summands(model) > _FINE:  # Then a closer bound is worth its time.
            quantum = one_hot_quantum(graph, model._coding.unit_of)
        _quanta[model] = 2 * quantum
    return _quanta[model]


def _n_summands(model: Model) -> int:
    return unit_graph(model)[1].max_degree + 1


def _rounding_error(model: Model) -> float:
    """Bound the error in the difference of two fields: each term is off by half a quantum."""
    return _n_summands(model) * _quantum(model)


def _n_terms(model: Model) -> int:
    """Return the size of all blocks, with padded rows."""
    units = unit_graph(model)[0]
    sizes = model._coding.sizes
    return int(block_sweep.padded(sizes).repeat(np.diff(units.starts)) @ sizes[units.columns])


class CategoricalEngine(ScanEngine):
    """Fields summed afresh, and a draw among a unit's states in a vector lane for each chain."""

    group_size = 64

    @classmethod
    def group_ns(cls, model: Model, n_chains: int) -> float:
        """Estimate the time of a group's step."""
        draw_ns = 25 + 9 * model._n_bits / model.n_units
        return -(-n_chains // 16) * draw_ns + cls._sums_ns(model, n_chains) / model.n_units

    @classmethod
    def update_ns(cls, model: Model, total: int) -> float:
        """Estimate the time of one chain's step, among `total` chains."""
        size = min(total, cls.group_size)
        return cls.group_ns(model, size) / size

    @staticmethod
    @abstractmethod
    def _sums_ns(model: Model, n_chains: int) -> float:
        """Estimate the time that a group takes for all fields of a sweep."""

    def _usual_step_ns(self, n_chains: int) -> float:
        return self.group_ns(self.model, n_chains)

    def _make_tables(self) -> None:
        self.quantum = _quantum(self.model)
        self.field_error = _rounding_error(self.model)

    def energies(self) -> np.ndarray:
        return packed_energy(self.model, self.packed(), self.threads)


class OneHotEngine(CategoricalEngine):
    """One term for each coupling other than zero."""

    name = "one-hot"
    kernel = one_hot_sweep.run_one_hot

    @staticmethod
    def _sums_ns(model: Model, n_chains: int) -> float:
        return -(-n_chains // 16) * 0.7 * graph_of(model)[1].n_entries

    def _make_tables(self) -> None:
        super()._make_tables()
        rows = make_rows(self.graph, self.stats._replace(quantum=self.quantum), dense=False)[0]
        self.tables = one_hot_sweep.Tables(_states(self.model), rows)


class WideOneHotEngine(CategoricalEngine):
    """The same in float64. It runs only where fixed point is too coarse."""

    name = "wide one-hot"
    kernel = one_hot_sweep.run_wide
    deterministic = 1e28

    @staticmethod
    def _sums_ns(model: Model, n_chains: int) -> float:
        return -(-n_chains // 16) * 2.0 * len(graph_of(model)[0].values)

    def _make_tables(self) -> None:
        self.tables = one_hot_sweep.WideTables(_states(self.model), self.graph, 1 / self.quantum)
        self.field_error = 2.0**-22 * _rounding_error(self.model)


class BlocksEngine(CategoricalEngine):
    """One row for each neighbour, with a vector lane for each state."""

    name = "blocks"
    kernel = block_sweep.run_blocks

    @staticmethod
    def _sums_ns(model: Model, n_chains: int) -> float:
        n_edges = unit_graph(model)[1].n_entries
        n_terms = _n_terms(model)
        n_columns = n_terms * model.n_units / model._n_bits
        fetched = min(n_terms, n_chains * n_columns) if n_terms > _CACHED_TERMS else 0
        each = 0.4 * n_edges + 0.03 * n_columns + 0.3 * model._n_bits
        return 4 * -(-n_chains // 4) * each + 0.3 * fetched

    def _make_tables(self) -> None:
        super()._make_tables()
        check_memory(4 * _n_terms(self.model), "this model's blocks", "use a smaller model")
        parts = _states(self.model), unit_graph(self.model)[0], self.graph, self.quantum
        self.tables = block_sweep.make_tables(*parts, self.n_groups, self.group_size)

    def load(self, packed: np.ndarray) -> None:
        super().load(packed)
        block_sweep.refresh_codes(self.tables, self.groups.words)


class ManyBlocksEngine(BlocksEngine):
    """The same in larger groups, which fetch the blocks less often."""

    name = "blocks by 256"
    group_size = 256


def categorical_engines(model: Model, total: int) -> list[type[CategoricalEngine]]:
    """Return the engines that are right for `total` chains of a model."""
    if _rounding_error(model) > NEGLIGIBLE:
        return [WideOneHotEngine]
    coding = model._coding
    size = ManyBlocksEngine.group_size
    if coding.n_binary or _n_terms(model) > 4 * graph_of(model)[1].n_entries + _CACHED_TERMS:
        return [OneHotEngine]
    fits = size * block_sweep.padded(coding.n_states.max()) <= block_sweep.MOST_SUMS
    are_many = fits and total > (_FEWEST_GROUPS - 1) * size
    return [OneHotEngine, BlocksEngine, ManyBlocksEngine][: 2 + are_many]

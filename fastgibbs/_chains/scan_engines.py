"""The single-site engines.

Their estimates of time are fixed formulas, never measurements: they choose the kernel, and with it
the bits of a run.
"""

from fastgibbs._chains.scan_engine import ScanEngine
from fastgibbs._kernels import sparse_sweep
from fastgibbs._kernels.graph import Survey, make_rows


class SparseEngine(ScanEngine):
    """Fields added up afresh, with a vector lane for each chain."""

    name = "sparse"
    group_size = 64
    walk = sparse_sweep.run_sparse

    @staticmethod
    def step_ns(n_sites: int, survey: Survey, n_chains: int) -> float:
        n_vectors = 4 if n_chains > 32 else -(-n_chains // 16)
        return 2 + n_vectors * (5 + 0.7 * survey.n_entries / n_sites)

    def _make_tables(self) -> None:
        rows, self.field_error = make_rows(self.graph, self.survey, dense=False)
        self.tables = sparse_sweep.Tables(rows)


SCAN_ENGINES: list[type[ScanEngine]] = [SparseEngine]

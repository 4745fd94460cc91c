"""How often `verify` rejects correct samplers: ``python -m benchmarks.false_alarms [n_seeds]``.

Each seed makes a new model. A valid p-value is at most x in no more than a share x of the runs,
which a few hundred runs can check at levels far above the verifier's own.
"""

import sys

import numpy as np

import fastgibbs as fg

SAMPLERS = {
    "RandomScan": fg.RandomScan(),
    "SystematicScan": fg.SystematicScan(),
    "BlockGibbs": fg.BlockGibbs(),
    "Tempering": fg.Tempering([0.4, 1], fg.RandomScan()),
}


def random_model(seed):
    rng = np.random.default_rng(seed)
    if seed % 2:
        return fg.Ising.lattice(3, rng.normal())
    return fg.RBM(2 * rng.normal(size=(2, 1)), rng.normal(size=2), rng.normal(size=1))


def gibbs_step(model):
    """A correct random scan on an Ising model, in NumPy."""

    def step(spins, rng):
        rows, sites = np.arange(len(spins)), rng.integers(model.n_units, size=len(spins))
        fields = (spins @ model.couplings + model.field)[rows, sites]
        spins[rows, sites] = np.where(rng.logistic(size=len(spins)) < 2 * fields, 1, -1)
        return spins

    return step


def main(n_seeds=100):
    models = [random_model(seed) for seed in range(n_seeds)]
    print("| sampler | rejected | tests of a kernel | p <= 0.1 | p <= 0.01 |\n" + "|---" * 5 + "|")
    for name, sampler in SAMPLERS.items():
        reports = [fg.verify(m, sampler, n_moves=2**11, seed=s) for s, m in enumerate(models)]
        p = np.array([kernel.p_value for report in reports for kernel in report.kernels])
        rejected = f"{sum(not report.ok for report in reports)} of {n_seeds}"
        print(f"| {name} | {rejected} | {len(p)} | {(p <= 0.1).sum()} | {(p <= 0.01).sum()} |")
    spins = [model.to_ising() for model in models]
    reports = [fg.verify(m, gibbs_step(m), n_moves=2**18, seed=s) for s, m in enumerate(spins)]
    rejected = sum(not (report.ok and report.reversible) for report in reports)
    print(f"| a step function | {rejected} of {n_seeds} | | | |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

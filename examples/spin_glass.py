"""Find the transition of the three-dimensional +-J spin glass, by averaging over many samples.

    python examples/spin_glass.py [picture.png]

The Binder ratio of the overlap falls with the size above the transition and rises below it, so the
curves of different sizes meet there. Needs matplotlib: python -m pip install matplotlib.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

import fastgibbs as fg

TEMPERATURES = np.geomspace(1.9, 0.95, 12)
RUNS = {4: (1024, 500), 6: (768, 1500), 8: (384, 5000)}  # side: samples, and sweeps of each half
N_DRAWS = 100


def glasses(side: int, count: int) -> list[fg.Ising]:
    """Return cubes whose bonds are +1 or -1 at random."""
    signs = np.random.default_rng(side).choice([-1, 1], (count, 3, side, side, side))
    return [fg.Ising.lattice((side,) * 3, bonds) for bonds in signs]


def overlaps(models: list[fg.Ising], n_sweeps: int) -> np.ndarray:
    """Return (sample, temperature, draw) overlaps of two independent tempered chains."""
    coldest = TEMPERATURES[-1]
    sampler = fg.Tempering(coldest / TEMPERATURES, keep_all=True)
    timing = {"burn_in": n_sweeps, "thin": n_sweeps // N_DRAWS}
    traces = fg.sample_many(models, N_DRAWS, beta=1 / coldest, sampler=sampler, seed=0, **timing)
    rungs = range(len(TEMPERATURES))
    return np.array([[trace.at_rung(rung).overlap[0] for rung in rungs] for trace in traces])


def averages(q: np.ndarray, n_spins: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the Binder ratio and the susceptibility at each temperature, and their errors.

    Samples are independent, so a jackknife over them covers the thermal noise too.
    """
    moments = np.stack([(q**2).mean(-1), (q**4).mean(-1)])
    q2, q4 = (moments.sum(1, keepdims=True) - moments) / (len(q) - 1)
    without_one = np.stack([(3 - q4 / q2**2) / 2, n_spins * q2])
    return without_one.mean(1), without_one.std(1) * np.sqrt(len(q) - 1)


def main(picture: str = "spin_glass.png", runs: dict[int, tuple[int, int]] = RUNS) -> None:
    figure, axes = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
    for side, (count, n_sweeps) in runs.items():
        q = overlaps(glasses(side, count), n_sweeps)
        values, errors = averages(q, side**3)
        for panel, value, error in zip(axes, values, errors, strict=True):
            panel.errorbar(TEMPERATURES, value, error, fmt="o-", ms=3, lw=1, label=f"L = {side}")

        # Short of equilibrium, the overlap at the lowest temperature would still be growing.
        early, late = (half.mean(-1) for half in np.split(q[:, -1] ** 2, 2, axis=-1))
        print(
            f"L = {side}, {count} samples, T = {TEMPERATURES[-1]:g}: "
            f"Binder ratio {values[0, -1]:.3f} +- {errors[0, -1]:.3f}; the mean of q^2 grew by "
            f"{(late - early).mean():.4f} +- {(late - early).std() / np.sqrt(count):.4f}"
        )
    axes[0].set(xlabel="temperature", ylabel="Binder ratio of the overlap")
    axes[1].set(xlabel="temperature", ylabel="spin-glass susceptibility", yscale="log")
    axes[0].legend()
    figure.suptitle("The cubic +-J spin glass, averaged over its bonds")
    figure.savefig(picture, dpi=120)
    print(f"wrote {picture}")


if __name__ == "__main__":
    main(*sys.argv[1:2])

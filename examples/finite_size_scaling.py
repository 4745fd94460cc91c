"""Find the critical temperature of the square Ising lattice, and an exponent, from small tori.

    python examples/finite_size_scaling.py [picture.png]

The Binder ratio of every size has the same value at the critical temperature, so its curves cross
there. At that temperature the susceptibility grows as L^(gamma/nu), and Onsager's lattice has 7/4.

Needs matplotlib: python -m pip install matplotlib.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from scipy.interpolate import CubicSpline

import fastgibbs as fg

EXACT_TEMPERATURE, EXACT_EXPONENT = 2 / np.log(1 + np.sqrt(2)), 7 / 4


def measure(side: int, temperature: float, n_draws: int, rng: np.random.Generator) -> np.ndarray:
    """Return the Binder ratio and the susceptibility N <m^2> / T, each as (value, error)."""
    trace = fg.sample(
        fg.Ising.lattice((side, side)), n_draws, n_chains=16, burn_in=200, beta=1 / temperature,
        sampler=fg.SwendsenWang(), keep_states=False, seed=rng,
    )  # fmt: skip
    m = trace.magnetization
    binder = trace.derived(lambda a, b: 1 - b / (3 * a**2), a=m**2, b=m**4)
    susceptibility = trace.expectation(side**2 * m**2 / temperature)
    return np.array([[each.value, each.stderr] for each in (binder, susceptibility)])


def main(
    picture: str = "finite_size_scaling.png",
    sides: tuple[int, ...] = (8, 16, 32, 64),
    n_draws: int = 10_000,
) -> tuple[float, float]:
    rng, temperatures = np.random.default_rng(0), np.linspace(2.2, 2.34, 8)
    binder = np.array([[measure(L, T, n_draws, rng)[0] for T in temperatures] for L in sides])
    gap = CubicSpline(temperatures, binder[-1, :, 0] - binder[-2, :, 0])
    critical = float(np.median(gap.roots(extrapolate=False)))
    chi, chi_error = np.array([measure(L, critical, n_draws, rng)[1] for L in sides]).T
    exponent, intercept = np.polyfit(np.log(sides), np.log(chi), 1)
    print(f"critical temperature {critical:.4f} (exact {EXACT_TEMPERATURE:.4f})")
    print(f"gamma / nu {exponent:.3f} (exact {EXACT_EXPONENT})")

    figure, (crossing, collapse, growth) = plt.subplots(1, 3, figsize=(13, 4), layout="constrained")
    for side, rows in zip(sides, binder, strict=True):
        crossing.errorbar(temperatures, *rows.T, fmt="o-", ms=4, label=f"L = {side}")
        collapse.errorbar((temperatures / critical - 1) * side, *rows.T, fmt="o", ms=4)
    crossing.axvline(EXACT_TEMPERATURE, color="grey", ls=":", label="exact $T_c$")
    crossing.set(xlabel="temperature", ylabel="Binder ratio", title=f"Crossing at {critical:.3f}")
    crossing.legend()
    collapse.set(xlabel="$(T / T_c - 1) L$", ylabel="Binder ratio", title=r"One curve if $\nu = 1$")
    growth.errorbar(sides, chi, chi_error, fmt="o", ms=4)
    growth.loglog(sides, np.exp(intercept) * np.power(sides, exponent), "k", lw=1)
    growth.set(xlabel="L", ylabel="susceptibility at the crossing", title=f"Slope {exponent:.3f}")
    growth.set_xticks(sides, map(str, sides))
    growth.set_xticks([], minor=True)
    figure.savefig(picture, dpi=120)
    print(f"wrote {picture}")
    return critical, exponent


if __name__ == "__main__":
    main(*sys.argv[1:2])

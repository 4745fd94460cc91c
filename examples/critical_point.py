"""Sweep a square Ising lattice through its critical temperature, against the exact solution.

    python examples/critical_point.py [picture.png]

Needs matplotlib: python -m pip install matplotlib.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

import fastgibbs as fg

SIDE = 16
N_SPINS = SIDE**2
CRITICAL_TEMPERATURE = 2 / np.log(1 + np.sqrt(2))


def log_partition(beta: float) -> float:
    """Return ln Z of the SIDE x SIDE torus (Kaufman 1949)."""
    angles = np.pi * np.arange(1, 2 * SIDE) / SIDE
    gaps = np.arccosh(np.cosh(2 * beta) / np.tanh(2 * beta) - np.cos(angles))
    gaps = np.insert(gaps, 0, 2 * beta + np.log(np.tanh(beta)))
    terms = [np.prod(2 * f(SIDE * gaps[k::2] / 2)) for f in (np.cosh, np.sinh) for k in (0, 1)]
    return N_SPINS / 2 * np.log(2 * np.sinh(2 * beta)) + np.log(sum(terms) / 2)


def exact(temperature: float, step: float = 1e-4) -> tuple[float, float]:
    """Return the energy and the heat capacity per spin, from the derivatives of ln Z."""
    beta = 1 / temperature
    below, at, above = (log_partition(beta + shift) / N_SPINS for shift in (-step, 0, step))
    return (below - above) / (2 * step), beta**2 * (below - 2 * at + above) / step**2


def sampled(temperature: float, seed: int) -> tuple[fg.Estimate, fg.Estimate]:
    """Estimate the same two quantities."""
    model = fg.Ising.lattice((SIDE, SIDE))
    # Cooled from a random start, a lattice can stay in stripes for a long time. So start ordered.
    trace = fg.sample(model, 1000, thin=10, beta=1 / temperature, init=np.ones(N_SPINS), seed=seed)
    mean = trace.energy.mean()
    return (
        trace.expectation(lambda s: model.energy(s) / N_SPINS),
        trace.expectation(lambda s: ((model.energy(s) - mean) / temperature) ** 2 / N_SPINS),
    )


def main(picture: str = "critical_point.png") -> None:
    temperatures, fine = np.linspace(1.6, 3.2, 17), np.linspace(1.55, 3.25, 300)
    estimates = [sampled(temperature, seed) for seed, temperature in enumerate(temperatures)]

    figure, axes = plt.subplots(
        2, 2, figsize=(10, 6), sharex=True, height_ratios=(2, 1), layout="constrained"
    )
    for k, name in enumerate(["energy per spin", "heat capacity per spin"]):
        values = np.array([pair[k].value for pair in estimates])
        bars = 1.96 * np.array([pair[k].stderr for pair in estimates])
        errors = values - [exact(temperature)[k] for temperature in temperatures]
        print(f"{name}: {np.sum(abs(errors) < bars)} of {len(bars)} 95% intervals cover the truth")

        top, bottom = axes[:, k]
        top.plot(fine, [exact(temperature)[k] for temperature in fine], "k", lw=1, label="exact")
        top.errorbar(temperatures, values, bars, fmt="o", ms=4, label="sampled, 95% interval")
        top.set(ylabel=name)
        bottom.axhline(0, color="k", lw=1)
        bottom.errorbar(temperatures, errors, bars, fmt="o", ms=4, capsize=2)
        bottom.set(xlabel="temperature", ylabel="sampled - exact")
        for panel in (top, bottom):
            panel.axvline(CRITICAL_TEMPERATURE, color="grey", ls=":", label="critical temperature")
    axes[0, 0].legend()
    figure.suptitle(f"The {SIDE} x {SIDE} Ising torus and Kaufman's exact solution")
    figure.savefig(picture, dpi=120)
    print(f"wrote {picture}")


if __name__ == "__main__":
    main(*sys.argv[1:])

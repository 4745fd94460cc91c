"""What `verify` found."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fastgibbs._models.arrays import Matrix
from fastgibbs.exact._balance import TOLERANCE

FALSE_ALARM_RATE = 1e-4


@dataclass(frozen=True, kw_only=True)
class KernelCheck:
    """How one compiled kernel compares with the exact matrix, or with the exact mean update.

    Attributes
    ----------
    name : str
        The kernel.
    matches : bool
        Whether it passed its tests.
    probability_error : float
        The largest distance from float64 of a probability that was read out of it, or NaN.
    p_value : float
        A bound on the chance that a correct kernel's counts of moves, or mean update, stray as far.
    update_error, update_tolerance : float or None
        For a training method, the largest distance of a parameter's mean update from its exact
        value, and the distance that chance allows.
    """

    name: str
    matches: bool
    probability_error: float
    p_value: float
    update_error: float | None = None
    update_tolerance: float | None = None


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Report:
    """The verdict on a sampler. It prints as a table, and is true if it is `ok`.

    Attributes
    ----------
    subject : str
        What was judged.
    stationary : bool
        Whether a step keeps the model's distribution p.
    irreducible : bool
        Whether every state can reach every other.
    period : int
        The period of the chain.
    reversible : bool
        Whether ``p[a] T[a, b] = p[b] T[b, a]`` for all states. A right sampler need not be.
    stationary_residual : float
        The largest gap between the flows into and out of a state, over the larger of the two.
    balance_residual, worst_pair : float, (int, int)
        The largest ``p[a] T[a, b] - p[b] T[b, a]``, and the indices a and b where it occurs.
    relative_residual, worst_relative_pair : float, (int, int)
        The same, with each gap divided by the larger flow. It decides `reversible`.
    spectral_gap : float
        One less the modulus of the second eigenvalue, for one step.
    matrix, probabilities : ndarray or sparse array, ndarray
        T and p, over the states of the free units, in the order of `exact.probabilities`.
    visible : Report or None
        For block Gibbs on an RBM, the verdict on the chain of the visible units alone.
    swap_residual : float or None
        For tempering, the largest relative residual of detailed balance in any one swap.
    kernels : tuple of KernelCheck
        One for each compiled kernel that could serve the model; none for a user's sampler.
        For a training method, one for each shape of update that was tried.
    statistical : bool
        Whether T was estimated from counts of moves. The residuals and the gap then hold
        sampling noise, and the verdicts come from tests that allow for it.
    resolution, beta_resolution : float or None
        If `statistical`, the faults that the test could miss: one step's shift of a
        probability, and a relative error in beta, below these sizes.
    false_alarm_rate : float
        A bound on the chance that a test of counts rejects a correct sampler.
    seed : int or None
        The seed with which `verify` repeats this report. None in `visible`, which draws nothing.
    """

    subject: str
    stationary: bool
    irreducible: bool
    period: int
    reversible: bool
    stationary_residual: float
    balance_residual: float
    worst_pair: tuple[int, int]
    relative_residual: float
    worst_relative_pair: tuple[int, int]
    spectral_gap: float
    matrix: Matrix
    probabilities: np.ndarray
    visible: Report | None = None
    swap_residual: float | None = None
    kernels: tuple[KernelCheck, ...] = ()
    statistical: bool = False
    resolution: float | None = None
    beta_resolution: float | None = None
    false_alarm_rate: float = 0.0
    seed: int | None = None

    @property
    def aperiodic(self) -> bool:
        """Whether the period is 1."""
        return self.period == 1

    @property
    def kernel_matches(self) -> bool:
        """Whether every compiled kernel follows the matrix; true if there is none to judge."""
        return all(kernel.matches for kernel in self.kernels)

    @property
    def ok(self) -> bool:
        """Whether the sampler converges to the model's distribution from every start."""
        return self.stationary and self.irreducible and self.aperiodic and self.kernel_matches

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        rows = _rows(self)
        width = max(len(name) for name, _, _ in rows)
        table = (
            f"  {name:{width}}  {answer:7}  {detail}".rstrip() for name, answer, detail in rows
        )
        return "\n".join([self.subject, *table, *_verdict(self)])


def _yes(holds: bool) -> str:
    return "yes" if holds else "no"


def _rows(report: Report) -> list[tuple[str, str, str]]:
    residual = "estimated residual" if report.statistical else "residual"
    balance = f"{residual} {report.balance_residual:.3g}"
    relative = f"relative {report.relative_residual:.3g}"
    if not report.reversible:
        balance += f" at states {report.worst_pair}"
        relative += f" at {report.worst_relative_pair}"
    rows = [
        (
            "stationary",
            _yes(report.stationary),
            f"relative {residual} {report.stationary_residual:.3g}",
        ),
        ("irreducible", _yes(report.irreducible), ""),
        (
            "aperiodic",
            _yes(report.aperiodic),
            "" if report.aperiodic else f"period {report.period}",
        ),
        ("reversible", _yes(report.reversible), f"{balance}, {relative}"),
    ]
    if report.visible is not None:
        detail = f"relative residual {report.visible.relative_residual:.3g}"
        rows.append(("reversible on v", _yes(report.visible.reversible), detail))
    if report.swap_residual is not None:
        balanced = _yes(report.swap_residual <= TOLERANCE)
        rows.append(("reversible swaps", balanced, f"relative residual {report.swap_residual:.3g}"))
    rows.append(("spectral gap", f"{report.spectral_gap:.3g}", ""))
    for kernel in report.kernels:
        error = kernel.probability_error
        detail = f"moves p = {kernel.p_value:.2g}"
        detail = detail if np.isnan(error) else f"probabilities within {error:.2g}, {detail}"
        if kernel.update_error is not None:
            detail = f"mean within {kernel.update_error:.2g}, allowed {kernel.update_tolerance:.2g}"
        rows.append((f"kernel {kernel.name}", "matches" if kernel.matches else "differs", detail))
    return rows


def _verdict(report: Report) -> list[str]:
    reach = "were not seen to reach" if report.statistical else "cannot reach"
    trains = any(kernel.update_error is not None for kernel in report.kernels)
    exact = "the exact mean update" if trains else "the matrix"
    faults = {
        "a step does not keep the model's distribution": report.stationary,
        f"the chain is reducible: some states {reach} each other": report.irreducible,
        "the chain is periodic": report.aperiodic,
        f"a compiled kernel does not follow {exact}": report.kernel_matches,
    }
    if not report.ok:
        verdict = "NOT OK: " + "; ".join(fault for fault, absent in faults.items() if not absent)
    elif report.statistical:
        verdict = "OK: no fault was found"
    elif trains:
        verdict = "OK: the sweep is right, and the update has the method's exact mean"
    else:
        verdict = "OK: the sampler converges to the model's distribution"
    if not report.statistical:
        return [verdict + "."]
    return [
        verdict + ".",
        f"The verdict is statistical, with a false-alarm rate under {report.false_alarm_rate:g}.",
        f"It could miss a shift in probability under {report.resolution:.2g} a step, "
        f"or an error in beta under {report.beta_resolution:.1%}.",
    ]

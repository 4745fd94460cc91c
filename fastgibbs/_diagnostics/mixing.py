"""Are R-hat and the effective size good enough? And the warning for chains that have not mixed."""

from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

MAX_RHAT = 1.05
MIN_ESS = 100


class MixingWarning(UserWarning):
    """An estimate comes from chains that have not mixed, or that cannot be shown to have.

    Examples
    --------
    Make the warning an error:

    >>> import warnings
    >>> import fastgibbs as fg
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("error", fg.MixingWarning)
    ...     fg.sample(fg.Ising.lattice((4, 4)), 100, beta=10, init=[1] * 16).summary()
    Traceback (most recent call last):
    fastgibbs._diagnostics.mixing.MixingWarning: energy never changed...
    """


class _Figures(Protocol):
    @property
    def value(self) -> ArrayLike: ...

    @property
    def ess(self) -> ArrayLike: ...

    @property
    def rhat(self) -> ArrayLike: ...


def doubts(name: str, estimate: _Figures) -> list[str]:
    """Return what speaks against an estimate, as phrases."""
    value, ess, rhat = (np.ravel(x) for x in (estimate.value, estimate.ess, estimate.rhat))
    finite = np.isfinite(value)
    constant = finite & np.isnan(ess)
    findings = [
        (~finite, "is not finite"),
        (constant, "never changed, so its ESS is unknown (harmless if it is constant by design)"),
        (finite & ~constant & np.isnan(rhat), "has too few draws a chain for R-hat"),
        (rhat > MAX_RHAT, f"has R-hat {np.fmax.reduce(rhat):.3g}, above {MAX_RHAT}"),
        (ess < MIN_ESS, f"has ESS {np.fmin.reduce(ess):.0f}, below {MIN_ESS}"),
    ]
    return [
        f"{name} ({where.sum()} of {where.size} components) {text}"
        if where.size > 1
        else f"{name} {text}"
        for where, text in findings
        if where.any()
    ]


def mixing_warning(found: list[str], advice: str) -> MixingWarning:
    """Return the warning that lists the doubts, each once, and says what to try."""
    return MixingWarning(
        f"{'; '.join(dict.fromkeys(found))}. The chains may not have mixed: {advice}"
    )

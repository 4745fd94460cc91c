"""Metropolis-Hastings jumps between modes."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from fastgibbs._chains.contracts import EngineFactory, Sampler
from fastgibbs._chains.engines.jump_pilots import centres_of_draws, plan_jumps
from fastgibbs._chains.engines.mode_jump import (
    GROUP,
    JumpEngine,
    Sides,
    proposed_states,
)
from fastgibbs._chains.engines.row_groups import find_centres, sample_size
from fastgibbs._chains.samplers.user import check_compiled
from fastgibbs._checks import check_beta, check_count
from fastgibbs._models import Model, data_blocks, n_visible
from fastgibbs._models.arrays import as_numbers
from fastgibbs._models.centres import MAX_CENTRES, MAX_JUMP_SWEEPS, Centres
from fastgibbs._models.data import as_table
from fastgibbs._models.units import MAX_STATES, Categories, check_n_states

_FEWEST_GROUPS, _ROWS_A_GROUP = 16, 16


@dataclass(frozen=True, eq=False, init=False, repr=False)
class ModeJump(Sampler):
    """Propose a state in any of an RBM's modes, and accept it by the Metropolis-Hastings rule.

    Block Gibbs can stay in one cluster of the data for millions of sweeps. Jumps cross at once, and
    satisfy detailed balance whatever the examples are. Alternate the two, as in
    ``Cycle(BlockGibbs(), ModeJump(examples))``. A model from `fit` that needs jumps has them by
    default.

    Parameters
    ----------
    examples : array_like or sparse matrix, shape (n_rows, n_visible)
        Visible rows that mark the modes, such as the training data: 0 and 1, probabilities between
        them, or codes. One row for each mode is enough.
    n_sweeps : int, optional
        The sweeps over which a proposal is annealed into the model. Longer paths are accepted more
        often. By default a pilot run chooses among 0, 4, 16 and 64; with up to 16 hidden units, 0.

    Notes
    -----
    It serves an `RBM`, a `CategoricalRBM` and a layered `BoltzmannMachine`. The examples are summed
    up as the means of at most 64 groups, from at most 3,000 evenly spaced rows. If chains stay near
    those means, groups of their draws take the means' place. Otherwise saved chains and stores hold
    the means, and a group may be a single example.

    Each mean gives independent hidden units, and their mixture proposes a new h. That is judged by
    the marginal of h, and v is then drawn afresh. With `n_sweeps`, the chain's own state is
    annealed back to the mixture for comparison. Such a jump takes ``2 n_sweeps + 1`` sweeps. So if
    the pilot chose the number, it also chooses how often to jump: steps take up to 16 sweeps on
    average.

    Without `init`, chains start at proposals. These follow a model that changes, but stay suited to
    the first beta. A mode that no example marks is reached only by the other sampler.

    Examples
    --------
    >>> import numpy as np, fastgibbs as fg
    >>> rbm = fg.RBM(np.full((20, 4), 4.0), -8.0, -40.0)  # all off or all on, equally often
    >>> sampler = fg.Cycle(fg.BlockGibbs(), fg.ModeJump([[0] * 20, [1] * 20]))
    >>> trace = fg.sample(rbm, 100, sampler=sampler, init=[0] * 20, seed=0)
    >>> round(trace.expectation("magnetization").value, 1)
    0.5
    """

    n_sweeps: int | None
    _centres: Centres
    _n_states: tuple[int, ...] = ()  # of each column, while examples are codes of no known model
    _aim: float | None = None  # the beta that proposals suit; None until the model is known
    _is_default: bool = False
    _chooses_start = True

    def __init__(self, examples: Any, *, n_sweeps: int | None = None) -> None:
        if n_sweeps is not None:
            n_sweeps = check_count(n_sweeps, "n_sweeps", 0, MAX_JUMP_SWEEPS)
        centres, n_states = _group_examples(examples)
        vars(self).update(n_sweeps=n_sweeps, _centres=centres, _n_states=n_states)

    @classmethod
    def _of(cls, **fields: Any) -> "ModeJump":
        sampler = cls.__new__(cls)
        vars(sampler).update(fields)
        return sampler

    @classmethod
    def _at_centres(cls, centres: Centres, beta: float, is_default: bool) -> "ModeJump":
        """Return the resolved sampler of centres that a pilot has found."""
        return cls._of(
            n_sweeps=centres.n_sweeps, _centres=centres, _aim=_aim(beta), _is_default=is_default
        )

    def _settings(self) -> dict[str, Any]:
        return {
            "centres": self._centres.means,
            "shares": self._centres.shares,
            "n_sweeps": self.n_sweeps,
            "n_states": self._n_states,
            "aim": self._aim,
            "is_default": self._is_default,
            "chance": self._centres.chance,
        }

    @classmethod
    def _from_settings(cls, settings: dict[str, Any]) -> Sampler:
        n_sweeps = settings["n_sweeps"]
        aim = settings["aim"]
        n_states = settings["n_states"]
        centres = Centres.checked(
            settings["centres"], settings["shares"], n_sweeps or 0, settings["chance"]
        )
        if len(n_states):
            n_states = check_n_states(n_states, n_bits=centres.means.shape[1]).tolist()
        return cls._of(
            n_sweeps=n_sweeps,
            _centres=centres,
            _n_states=tuple(n_states),
            _is_default=bool(settings.get("is_default")),
            _aim=None if aim is None else _aim(check_beta(aim)),
        )

    def _resolve(self, model: Model, beta: float) -> Sampler:
        check_compiled(model, type(self).__name__)
        sides = Sides.of(model)
        if self._aim is not None:
            # In training, a deep model runs as an RBM whose visible side includes its even layers.
            n_given = min(n_visible(model), self._centres.means.shape[1])
            self._centres.check_width(model._coding, n_given)
            return self
        centres = self._over_bits_of(model)
        jumps = sides.at(_aim(beta)).jumps(centres, 1.0, None)
        if (plan := plan_jumps(jumps, seed=0, even_if_slower=True)) is not None:
            centres = centres_of_draws(jumps, plan, seed=0)
        if self.n_sweeps is None:
            return self._at_centres(centres, beta, is_default=False)
        centres = replace(centres, n_sweeps=self.n_sweeps, chance=1.0)
        return self._of(n_sweeps=self.n_sweeps, _centres=centres, _aim=_aim(beta))

    def _over_bits_of(self, model: Model) -> Centres:
        """Return the examples' centres, with a column for each visible bit of the model."""
        means = self._centres.means
        own = self._n_states
        coding = model._coding
        if (width := len(own) or means.shape[1]) != n_visible(model):
            raise ValueError(
                f"examples must have {n_visible(model)} columns, one for each visible unit of "
                f"{model}, got {width}"
            )
        if coding.is_binary:
            if own:
                raise ValueError(
                    f"examples must hold only 0 and 1, or probabilities between them, for {model}; "
                    f"found {max(own) - 1}. Scale grey levels with examples / 255"
                )
            return self._centres
        if not own:
            means = np.stack([1 - means, means], axis=2).reshape(len(means), -1)
            own = (2,) * width
        seen = Categories(np.array(own))
        is_known = seen.code_of < coding.n_states[seen.unit_of]
        for bit in np.flatnonzero(~is_known & means.any(axis=0))[:1]:
            raise ValueError(
                f"examples have the code {seen.code_of[bit]} for unit {seen.unit_of[bit]}, which "
                f"has the codes 0 to {coding.n_states[seen.unit_of[bit]] - 1}"
            )
        spread = np.zeros((len(means), coding.bits_in(width)))
        spread[:, (coding.starts[seen.unit_of] + seen.code_of)[is_known]] = means[:, is_known]
        return Centres.checked(spread, self._centres.shares, self._centres.n_sweeps)

    def _first_states(self, model: Model, n_chains: int, seed: int) -> np.ndarray:
        return proposed_states(model, self._centres, self._aim or 1.0, n_chains, seed)

    def _engines(self, model: Model, total: int) -> list[EngineFactory]:
        build = partial(JumpEngine, self._centres, self._aim or 1.0)
        return [EngineFactory("jump", build, 0.0, GROUP, chain_bytes=2.5 * model._n_bits + 64)]

    def __repr__(self) -> str:
        return f"ModeJump({len(self._centres.shares)} centres, n_sweeps={self.n_sweeps})"


def _aim(beta: float) -> float:
    """Return the beta that proposals suit. One of 0 has no modes, and is where annealing begins."""
    return min(max(beta or 1.0, 1e-6), 100.0)


def _group_examples(examples: Any) -> tuple[Centres, tuple[int, ...]]:
    """Check the examples, and return their centres. If they are codes, also each column's count."""
    table = as_table(examples, "examples")
    data_blocks(table, name="examples")  # checks the shape at once
    n_rows, n_columns = table.shape
    some = np.linspace(0, n_rows - 1, min(n_rows, sample_size(n_columns))).astype(np.int64)
    rows = getattr(table, "iloc", table)[some]
    rows = as_numbers(rows.toarray() if sparse.issparse(rows) else rows, "examples")
    coding = None
    if (rows > 1).any() and np.isfinite(rows).all():
        coding = Categories(rows.max(axis=0).clip(0, MAX_STATES - 1).astype(np.int64) + 1)
        rows = rows[
            np.linspace(0, len(rows) - 1, min(len(rows), sample_size(coding.n_bits)), dtype=int)
        ]
    blocks = data_blocks(rows, probabilities=True, coding=coding, name="examples")
    values = np.concatenate(list(blocks), dtype=np.float32)
    at_most = min(max(len(values) // _ROWS_A_GROUP, _FEWEST_GROUPS), MAX_CENTRES)
    centres = find_centres(values, at_most, np.random.default_rng(0))
    return centres, () if coding is None else tuple(coding.n_states.tolist())

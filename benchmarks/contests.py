"""A workload set up for fastgibbs and for each installed peer: to time, and to compare results."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

import fastgibbs as fg
from benchmarks import rivals
from benchmarks.timing import Entry
from benchmarks.workers import Run, side_by_side
from benchmarks.workloads import Sampling, Training

US = "fastgibbs"
_SERIAL_CHAINS = 4  # for each process of a peer whose chains run one after another
_CHECK_SWEEPS = 20
_CHECK_STATES = 64
_MOST_ERRORS = 4.5  # a right peer lies further off in 3 of 100,000 checks (t, 63 degrees)


@dataclass(frozen=True)
class Outcome:
    """What a contender computed, in words, and whether that agrees with our result."""

    text: str
    agrees: bool = True


def _mean(values: np.ndarray) -> tuple[float, float]:
    return values.mean(), values.std(ddof=1) / np.sqrt(len(values))


def compare(theirs: np.ndarray, ours: np.ndarray) -> Outcome:
    """Compare the energies of pairs of chains that started at the same state."""
    (mean, error), (gap, gap_error) = _mean(theirs), _mean(theirs - ours)
    text = f"{mean:.2f} ± {error:.2f}; minus ours: {gap:+.2f} ± {gap_error:.2f}"
    agrees = bool(abs(gap) <= _MOST_ERRORS * gap_error)
    return Outcome(text if agrees else f"{text} **DIFFERS**", agrees)


def _advance_of(make: Callable[..., Any], *arguments: Any) -> Run:
    return make(*arguments).advance


class SamplingContest:
    """Every contender starts from our chains' states after the workload's burn-in."""

    def __init__(self, workload: Sampling, threads: int) -> None:
        chains = workload.start(threads)
        self.workload, self.model, self.init = workload, chains.model, chains.states
        self.peers = rivals.samplers(workload, self.model)
        self._is_rbm = isinstance(self.model, fg.RBM)
        self.unit = "chain-sweep" if self._is_rbm else "update"
        self._per_chain = 1 if self._is_rbm else self.model.n_units

    def ours(self, threads: int, processes: int = 1) -> Entry:
        """Return our entry; several processes each run the whole workload."""
        make = partial(_advance_of, self.workload.chains, self.model, self.init, threads, 1)
        work = processes * len(self.init) * self._per_chain
        return Entry(side_by_side(US, [make] * processes), work)

    def theirs(self, peer: rivals.Peer, threads: int) -> Entry:
        """Return a peer's entry, with the chains shared out among `threads` processes."""
        init = self.init[: _SERIAL_CHAINS * threads] if peer.serial else self.init
        makers = [
            partial(_advance_of, peer.call, self.model, share, self.workload.beta, seed)
            for seed, share in enumerate(np.array_split(init, min(threads, len(init))))
        ]
        return Entry(side_by_side(peer.name, makers), len(init) * self._per_chain, peer.serial)

    def _energies(self, chains: Any) -> np.ndarray:
        chains.advance(_CHECK_SWEEPS)
        if self._is_rbm:
            return self.model.free_energy(chains.states[:, : self.model.n_visible])
        return self.model.energy(chains.states)

    def outcomes(self, peers: list[rivals.Peer]) -> dict[str, Outcome]:
        """Run all contenders from the same states, and compare their mean energies.

        Equal samplers agree from any start, and different ones from equilibrium. A wrong sign or
        temperature on either side moves the two apart. Few chains make up for it by several legs.
        """
        energies: dict[str, list[float]] = {name: [] for name in [US, *(p.name for p in peers)]}
        init = self.init
        while (seed := len(energies[US])) < _CHECK_STATES:
            for peer in peers:
                theirs = peer.call(self.model, init, self.workload.beta, seed)
                energies[peer.name].extend(self._energies(theirs))
            chains = self.workload.chains(self.model, init, 1, seed + 1)
            energies[US].extend(self._energies(chains))
            init = chains.states
        ours = np.array(energies.pop(US))
        outcomes = {name: compare(np.array(theirs), ours) for name, theirs in energies.items()}
        return {US: Outcome("{:.2f} ± {:.2f}".format(*_mean(ours))), **outcomes}


class _Fits:
    """Repeats a fit, and keeps the last result."""

    def __init__(self, fit: Callable[..., Any], *arguments: Any) -> None:
        self._fit = partial(fit, *arguments)

    def __call__(self, count: int) -> None:
        for _ in range(count):
            self.result = self._fit()


class TrainingContest:
    """Whole fits are timed. The peers get their rows in float32 beforehand, free of charge."""

    unit = "example"

    def __init__(self, workload: Training) -> None:
        self.workload, self.rows = workload, workload.build()
        self.peers = rivals.trainers(workload)
        self._floats = self.rows.astype(np.float32)
        self._work = len(self.rows) * workload.epochs
        self._fits: dict[str, _Fits] = {}

    def ours(self, threads: int, processes: int = 1) -> Entry:
        """Return our entry; several processes each run the whole workload."""
        make = partial(_Fits, self.workload.fit, self.rows, threads)
        if processes > 1:
            return Entry(side_by_side(US, [make] * processes), processes * self._work)
        fits = make()
        self._fits.setdefault(US, fits)
        return Entry(fits, self._work)

    def theirs(self, peer: rivals.Peer, threads: int) -> Entry:
        """Return a peer's entry, which uses its library's own threads."""
        self._fits[peer.name] = _Fits(peer.call, self.workload, self._floats, threads)
        return Entry(self._fits[peer.name], self._work)

    def outcomes(self, peers: list[rivals.Peer]) -> dict[str, Outcome]:
        """Show that the timed fits learned: the squared error of a row's reconstruction."""
        rows, outcomes = self.rows[:1000], {}
        for name in [US, *(peer.name for peer in peers)]:
            result = self._fits[name].result
            model = result if name == US else fg.RBM(*result)
            h = np.random.default_rng(0).random((len(rows), model.n_hidden))
            rebuilt = model.visible_probabilities(h < model.hidden_probabilities(rows))
            error = np.square(rebuilt - rows).sum(axis=1).mean()
            outcomes[name] = Outcome(f"{error:.1f} (column means: {rows.var(axis=0).sum():.1f})")
        return outcomes


Contest = SamplingContest | TrainingContest


def contest_for(workload: Sampling | Training, threads: int) -> Contest:
    """Build a workload's model or rows, and find its peers."""
    if isinstance(workload, Training):
        return TrainingContest(workload)
    return SamplingContest(workload, threads)


def entries(contest: Contest, threads: int) -> dict[str, Entry]:
    """Return our entry and that of each installed peer, with BLAS held to `threads`."""
    import scipy.linalg  # noqa: F401  (only a loaded BLAS can be limited)
    from threadpoolctl import threadpool_limits

    found = {US: contest.ours(threads)}
    found |= {peer.name: contest.theirs(peer, threads) for peer in contest.peers if peer.installed}
    threadpool_limits(threads, "blas")
    return found

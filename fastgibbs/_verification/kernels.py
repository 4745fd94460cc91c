"""Does the compiled code follow the matrix? Every kernel that could serve the model is run."""

from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from fastgibbs._chains import kernel_names
from fastgibbs._enumeration.quadratic import index_of
from fastgibbs._enumeration.replicas import rung_states
from fastgibbs._enumeration.space import Space
from fastgibbs._models import Model, matrix_of, pack, unpack
from fastgibbs._samplers import RandomScan, Sampler, Tempering, replicated
from fastgibbs._verification.counts import ExpectedTransitions, expected_transitions, p_value
from fastgibbs._verification.readout import Reading, open_chains, read_conditional, read_swaps
from fastgibbs._verification.report import FALSE_ALARM_RATE, KernelCheck, Report
from fastgibbs.exact._transitions import tempered_sweep

_MOVES = 2**15
_READ_STATES = 2048
_MAX_CHAINS = 2**14
_MAX_MODEL_SIZE = 2**21
_WORK = 2**32  # chains started, times their cost: what a large model's checks are cut to
_LAW_WORK = 2**25  # steps, times entries of the matrix


def _chain_cost(model: Model) -> int:
    """Return the rough cost of starting and moving one chain, in additions of a weight."""
    return 64 * model.n_units + matrix_of(model).size


def check_model_size(model: Model) -> None:
    """Raise if the model is too large to start thousands of chains on it."""
    size = model.n_units + matrix_of(model).size
    if size > _MAX_MODEL_SIZE:
        raise ValueError(
            f"verify is limited to models of {_MAX_MODEL_SIZE:,} units and stored weights, clamped "
            f"ones included, got {size:,}; use a smaller model of the same kind"
        )


def judge_kernels(
    space: Space, sampler: Sampler, method: Report, n_moves: int | None, rng: np.random.Generator
) -> tuple[KernelCheck, ...]:
    """Read each kernel's probabilities, and test its moves against the method's matrix."""
    laws_for = cache(partial(_laws, space, sampler, method))
    inner, n_rungs = replicated(sampler)
    names = kernel_names(space.model, sampler)
    checks = []
    for name in names:
        readings = _read(space, sampler, name, rng)
        group = 1  # how many of the kernel's chains share a random order of sites
        if isinstance(inner, RandomScan):
            group = open_chains(space, inner, name, 1).engine.group_size
        laws = laws_for(group > 1 and n_rungs > 1)
        bounds = [_test_moves(space, sampler, name, group, law, n_moves, rng) for law in laws]
        bound = min(1.0, len(laws) * min(bounds))
        faulty = any(reading.faulty for reading in readings)
        checks.append(
            KernelCheck(
                name=name,
                matches=not faulty and bound > FALSE_ALARM_RATE / len(names),
                probability_error=max(reading.error for reading in readings),
                p_value=bound,
            )
        )
    return tuple(checks)


def _laws(
    space: Space, sampler: Any, method: Report, rungs_share_sites: bool
) -> list[ExpectedTransitions]:
    """Return the laws of one step and of several, in which a fault in a cache can show."""
    matrix = tempered_sweep(space, sampler, True) if rungs_share_sites else method.matrix
    several = 3
    if isinstance(sampler, RandomScan):
        several = min(2 * space.model.n_units + 1, max(several, _LAW_WORK // matrix.size))
    return [expected_transitions(matrix, method.probabilities, n_steps) for n_steps in (1, several)]


def _read(space: Space, sampler: Sampler, kernel: str, rng: np.random.Generator) -> list[Reading]:
    """Read every free unit's conditional at every temperature, and the swaps between them."""
    n_states = 1 << space.n_free
    at_most = min(_READ_STATES, max(8, _WORK // (32 * space.n_free * _chain_cost(space.model))))
    inner, _ = replicated(sampler)
    readings = []
    for fraction in sampler.ladder if isinstance(sampler, Tempering) else [1.0]:
        rung = replace(space, beta=space.beta * fraction)
        for bit in range(space.n_free):
            # Few states are repeated, so that they fill every lane of more than one group.
            states = np.resize(rng.permutation(n_states), min(at_most, max(n_states, 130)))
            readings += read_conditional(rung, inner, kernel, bit, states)
    if isinstance(sampler, Tempering):
        pairs = rng.permutation(np.argwhere(~np.eye(n_states, dtype=bool)))[:at_most]
        readings += read_swaps(space, sampler, kernel, pairs)
    return readings


def _test_moves(
    space: Space,
    sampler: Sampler,
    kernel: str,
    group: int,
    law: ExpectedTransitions,
    n_moves: int | None,
    rng: np.random.Generator,
) -> float:
    """Return the p-value of moves from likely and from rare states, with nothing forced."""
    model, p, (_, n_rungs) = space.model, law.p, replicated(sampler)
    stride = max(group, n_rungs)
    n_moves = n_moves or min(_MOVES, max(64, _WORK // (stride * _chain_cost(model))))
    n_chains = -(-min(n_moves * stride, _MAX_CHAINS, 2**23 // model.n_units) // n_rungs)
    chains: Any = open_chains(space, sampler, kernel, n_chains, int(rng.integers(2**63)))
    load, read = (
        (chains.set_replicas, chains.replicas)
        if n_rungs > 1
        else (chains.set_packed, chains.packed)
    )
    shape = read().shape
    packed = pack(space.whole_states(rng.integers(1 << space.n_free, size=(n_chains, n_rungs))))
    starts = rng.choice(len(p), n_moves, p=(p + 1 / len(p)) / 2)
    ends, done = np.empty_like(starts), 0
    while done < n_moves:
        counted = _independent_chains(n_chains, n_rungs, group, rng)[: n_moves - done]
        batch = slice(done, done := done + len(counted))
        packed[counted] = pack(
            space.whole_states(rung_states(starts[batch], space.n_free, n_rungs))
        )
        load(packed.reshape(shape))
        chains.step(law.n_steps * (1 if isinstance(sampler, RandomScan) else model.n_units))
        bits = unpack(model, read().reshape(packed.shape)[counted]) > 0
        if ((bits != space.bits) & space.held).any():
            return 0.0
        ends[batch] = index_of(bits[..., space.free].reshape(len(counted), -1))
    return p_value(law, starts, ends)


def _independent_chains(
    n_chains: int, n_rungs: int, group: int, rng: np.random.Generator
) -> np.ndarray:
    """Pick one chain at random from each group that shares an order of sites.

    The moves of a whole group are correlated, and pooling them would reject a correct kernel.
    """
    if group == 1:
        return np.arange(n_chains)
    first_lanes = group * np.arange(-(-n_chains * n_rungs // group))
    first = -(-first_lanes // n_rungs)  # the chains whose replicas all lie within the group
    end = np.minimum((first_lanes + group) // n_rungs, n_chains)
    return rng.integers(first[first < end], end[first < end])

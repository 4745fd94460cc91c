"""From a user's arguments, or a file's arrays, to chains that a kernel can trust."""

from typing import Any

import numpy as np
from scipy import sparse

from fastgibbs._checks import Seed, check_beta, check_count, check_memory, derive_seed, resolve_seed
from fastgibbs._core import Snapshot
from fastgibbs._models import Model, check_model, pack, to_bits, unpack
from fastgibbs._models.arrays import as_numbers
from fastgibbs._samplers import BlockGibbs, resolve_sampler

MAX_CHAIN_UNITS = 2**34  # chains times units, each padded to 64
MAX_STEPS = 2**62
_FEW_UNITS = 2**22  # in all chains: their memory is not worth a check


def start(
    model: object,
    n_chains: int,
    *,
    sampler: object = None,
    beta: float = 1.0,
    init: Any = None,
    clamp: Any = None,
    seed: Seed = None,
) -> Snapshot:
    """Check the arguments of a run, and return its chains before their first step."""
    model = check_model(model)
    n_chains = check_count(n_chains, "n_chains")
    beta = check_beta(beta)
    sampler = resolve_sampler(model, sampler, beta)
    n_replicas = len(sampler._fractions)
    if max(n_chains * n_replicas, 64) * max(model.n_units, 64) > MAX_CHAIN_UNITS:
        replicas = f"{n_replicas} replicas of " if n_replicas > 1 else ""
        raise ValueError(
            f"{replicas}{n_chains:,} chains of {model.n_units:,} units pass the limit of "
            f"{MAX_CHAIN_UNITS:,} units in all; run fewer chains at a time"
        )
    if n_chains * n_replicas * (model.n_units + 64) > _FEW_UNITS:
        factory = min(sampler._engines(model, n_chains), key=lambda factory: factory.cost)
        each = factory.chain_bytes + n_replicas * (16 + model.n_units / 2)
        check_memory(n_chains * each, f"{n_chains:,} chains", "run fewer at a time")
    arrays = {} if clamp is None else {"clamp": pack_clamp(model, clamp, n_chains)}
    seed = resolve_seed(seed)
    if init is not None:
        arrays["packed"] = pack_states(
            model, init, "init", n_chains, beta, seed, 0, arrays.get("clamp")
        )
    elif clamp is not None and arrays["clamp"].any():
        raise ValueError("clamp holds units at their init values, so pass init too")
    else:
        rng = np.random.default_rng(derive_seed(seed, "init"))
        every_unit = pack(np.ones(model.n_units, bool))
        arrays["packed"] = rng.integers(0, 256, (n_chains, len(every_unit)), np.uint8) & every_unit
    arrays |= sampler._new_arrays(arrays["packed"])
    return Snapshot(model, sampler, beta, seed, 0, arrays, first=0, total=n_chains)


def _is_visible_part(model: Model, array: Any, name: str, n_chains: int) -> bool:
    """Check the shape of states or of a mask, and tell whether it leaves an RBM's h out."""
    shape, widths = array.shape, model._widths
    if (
        len(shape) not in (1, 2)
        or shape[-1] not in widths
        or shape[:-1] not in ((), (1,), (n_chains,))
    ):
        visible = f", or {widths[1]} for the visible units alone" if len(widths) > 1 else ""
        raise ValueError(
            f"{name} must be one row, or one for each of the {n_chains} chains, "
            f"of {model.n_units} units{visible}; got shape {shape}"
        )
    return shape[-1] != model.n_units


def _for_each_chain(model: Model, bits: np.ndarray, n_chains: int) -> np.ndarray:
    """Pack one row or one a chain; missing units at the end are off."""
    rows = pack(bits)
    packed = np.zeros((n_chains, -(-model.n_units // 8)), np.uint8)
    packed[:, : rows.shape[-1]] = rows
    return packed


def pack_clamp(model: Model, clamp: Any, n_chains: int) -> np.ndarray:
    """Check a mask of clamped units, and return it packed, a row for each chain."""
    mask = np.asarray(clamp)
    if mask.dtype != bool:
        raise TypeError(
            f"clamp must be a boolean mask, got {mask.dtype}; "
            "for a list of units use np.isin(np.arange(n_units), units)"
        )
    _is_visible_part(model, mask, "clamp", n_chains)
    return _for_each_chain(model, mask, n_chains)


def pack_states(
    model: Model,
    states: Any,
    name: str,
    n_chains: int,
    beta: float,
    seed: int,
    steps_done: int,
    clamp: np.ndarray | None,
) -> np.ndarray:
    """Check states and pack them, a row for each chain. Given only an RBM's v, draw its h."""
    states = states if sparse.issparse(states) else as_numbers(states, name)
    visible_part = _is_visible_part(model, states, name, n_chains)
    packed = _for_each_chain(model, to_bits(model, states, name, states.shape[-1]), n_chains)
    if not visible_part:
        return packed
    n_visible = states.shape[-1]
    if clamp is not None and (unpack(model, clamp)[:, n_visible:] > 0).any():
        raise ValueError(f"clamp holds hidden units, so {name} must give all {model.n_units} units")
    arrays = {"packed": packed, "clamp": _for_each_chain(model, np.ones(n_visible, bool), 1)}
    given = Snapshot(model, BlockGibbs(), beta, derive_seed(seed, "h"), 0, arrays, 0, n_chains)
    return given.engine(threads=1).record(steps_done, 1, 1)[:, 0]


def check_snapshot(snapshot: Snapshot) -> Snapshot:
    """Return a snapshot that was read from a file, if its parts fit each other."""
    model, sampler, arrays = snapshot.model, snapshot.sampler, snapshot.arrays
    padding = ~pack(np.ones(model.n_units, bool))
    one_chain = {"packed": padding[None], "clamp": padding[None]} | sampler._new_arrays(
        padding[None]
    )
    if arrays.keys() | {"clamp"} != one_chain.keys():
        raise ValueError(f"chains cannot be made of the arrays {sorted(arrays)}")
    for name, array in arrays.items():
        example = one_chain[name]
        shape = (max(1, arrays["packed"].size // len(padding)), *example.shape[1:])
        if (array.dtype, array.shape) != (example.dtype, shape):
            raise ValueError(f"{name} is not an array of {example.dtype} with the shape {shape}")
        if name in ("packed", "clamp") and (array & padding).any():
            raise ValueError(f"{name} has bits beyond the model's {model.n_units} units")
    sampler._check_arrays(arrays, arrays.get("clamp", 0 * padding[None]) | padding)
    first, last = snapshot.first, snapshot.first + snapshot.n_chains
    if last > snapshot.total or (first and first % snapshot.factory().group_size):
        raise ValueError(f"chains {first} to {last} are no part of a run of {snapshot.total}")
    if snapshot.steps_done % model.n_units and not sampler._single_steps:
        raise ValueError("only a random scan can stop inside a sweep")
    return snapshot

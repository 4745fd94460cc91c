"""Checks of the scalar arguments that many entry points share."""

import math
import numbers
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

import numpy as np

Seed: TypeAlias = int | np.integer | np.random.SeedSequence | np.random.Generator | None
_SMALL_BYTES = 2**26
_OWN_CGROUPS, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def check_count(value: object, name: str, minimum: int = 1, maximum: int = 2**62) -> int:
    """Return `value` as an int, if it is a whole number within the limits."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be an integer, got {value!r}")
    count = int(value)
    if count < minimum:
        raise ValueError(f"{name} must be at least {minimum}, got {count}")
    if count > maximum:
        raise ValueError(f"{name} must be at most {maximum:,}, got {count:,}")
    return count


def check_number(value: object, name: str, minimum: float = -math.inf) -> float:
    """Return `value` as a float, if it is finite and at least `minimum`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, got {value!r}")
    number = float(value)
    if not math.isfinite(number):
        raise ValueError(f"{name} must be finite, got {number}")
    if number < minimum:
        raise ValueError(f"{name} must be at least {minimum:g}, got {number:g}")
    return number


def check_beta(beta: object) -> float:
    """Return an inverse temperature as a float."""
    number = check_number(beta, "beta", minimum=0.0)
    if number > 1e30:  # kernels hold it in float32
        raise ValueError(f"beta must be at most 1e30, got {number:g}")
    return number


def check_threads(threads: object) -> int | None:
    """Return a limit on threads; None stands for all that Numba may use."""
    return None if threads is None else check_count(threads, "threads")


def resolve_seed(seed: Seed) -> int:
    """Reduce any kind of seed to the integer that repeats the run.

    An int stands for itself, None draws fresh entropy, and a Generator is advanced.
    """
    if seed is None:
        seed = np.random.SeedSequence()
    if isinstance(seed, np.random.SeedSequence):
        return int.from_bytes(seed.generate_state(4).astype("<u4").tobytes(), "little")
    if isinstance(seed, np.random.Generator):
        return int.from_bytes(seed.bytes(16), "little")
    if isinstance(seed, bool) or not isinstance(seed, numbers.Integral):
        raise TypeError(f"seed must be None, an int, a SeedSequence or a Generator, got {seed!r}")
    if seed < 0:
        raise ValueError(f"seed must not be negative, got {seed}")
    return int(seed)


def derive_seed(seed: int, purpose: str) -> int:
    """Return the seed of one part of a run, independent of `seed` and of the other parts."""
    return resolve_seed(np.random.SeedSequence(seed, spawn_key=tuple(purpose.encode())))


def _memory_limit() -> float:
    """Return the bytes beyond which the system still grants addresses, but cannot fill them.

    That is a container's or batch job's limit on Linux, and the machine's memory on macOS. Swap is
    not counted. Windows grants only what it can fill.
    """
    if sys.platform == "darwin":
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    files = []
    limits = [math.inf]
    with suppress(OSError, ValueError):
        for line in os.fsdecode(_OWN_CGROUPS.read_bytes()).splitlines():
            _, controllers, group = line.split(":", 2)
            if controllers in ("", "memory"):  # versions 2 and 1
                name = "memory.limit_in_bytes" if controllers else "memory.max"
                own = Path(group.lstrip("/"))
                files += [_CGROUPS / controllers / level / name for level in (own, *own.parents)]
    for file in files:
        with suppress(OSError, ValueError):  # a level that a container hides, or "max"
            limits.append(int(file.read_bytes()))
    return min(limits)


def check_memory(n_bytes: float, what: str, remedy: str) -> None:
    """Refuse at once what the system would not grant. Asking takes addresses, but no memory."""
    try:
        if n_bytes > _SMALL_BYTES:
            if n_bytes > _memory_limit():
                raise MemoryError
            np.empty(int(n_bytes), np.uint8)
    except (MemoryError, OverflowError, ValueError):
        raise ValueError(
            f"{what} would need about {n_bytes:,.0f} bytes ({n_bytes / 1e9:,.1f} GB), which is "
            f"more memory than this process can get; {remedy}"
        ) from None

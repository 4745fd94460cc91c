"""The sizes and rates that training refuses, before it takes any memory or step."""

from fastgibbs._checks import check_number

MAX_RATE = 1e6
_MAX_WEIGHTS = 2**28
_MAX_CHAIN_UNITS = 2**31


def check_weights(n_visible: int, n_hidden: int, inputs: str = "columns") -> None:
    """Raise if a new RBM would be too large. `inputs` says what `n_visible` counts."""
    if max(n_visible, 64) * max(n_hidden, 64) > _MAX_WEIGHTS:
        raise ValueError(
            f"{n_visible:,} {inputs} and {n_hidden:,} hidden units pass the limit of "
            f"{_MAX_WEIGHTS:,} weights; use fewer hidden units"
        )


def check_chain_units(n_chains: int, n_units: int) -> None:
    """Raise if the chains of a method would be too large."""
    if max(n_chains, 64) * max(n_units, 64) > _MAX_CHAIN_UNITS:
        raise ValueError(
            f"{n_chains:,} chains of {n_units:,} units pass the limit of "
            f"{_MAX_CHAIN_UNITS:,} units in all; lower n_chains or the size of the batch"
        )


def check_rate(rate: object, name: str = "learning_rate") -> float:
    """Return a learning rate whose steps cannot overflow float32."""
    checked = check_number(rate, name, 0.0)
    if checked > MAX_RATE:
        raise ValueError(f"{name} must be at most {MAX_RATE:g}, got {checked:g}")
    return checked

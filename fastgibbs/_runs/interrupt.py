"""What a long call raises on Ctrl-C."""

from typing import Any


class Interrupted(KeyboardInterrupt):
    """Raised on Ctrl-C by the calls that sample, search or train, after any last checkpoint.

    Attributes
    ----------
    result
        What the call would have returned, up to the interrupt.

    Examples
    --------
    >>> import fastgibbs as fg
    >>> try:
    ...     trace = fg.sample(fg.RBM([[1.0]]), 100)
    ... except fg.Interrupted as stop:
    ...     trace = stop.result
    """

    def __init__(self, result: Any, message: str = "the work so far is in .result") -> None:
        super().__init__(message)
        self.result = result

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.result, str(self))

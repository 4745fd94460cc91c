"""The exponential and the logarithm on float64 vectors, right to their last few bits."""

import math
from typing import Any

import numpy as np

from fastgibbs._kernels.base.jit import inline
from fastgibbs._kernels.base.vectors import Vector, fma, maximum, reinterpret

_LN2 = math.log(2.0)
_ROUNDER = 1.5 * 2**52  # a float64 this large keeps an integer in its lowest bits
_EXP_SERIES = tuple(1 / math.factorial(k) for k in range(13, -1, -1))
_ARTANH_SERIES = tuple(2 / k for k in range(27, 0, -2))


@inline
def polynomial(coefficients: tuple[float, ...], x: Vector) -> Vector:
    """Return a polynomial with an even number of coefficients, given from the highest term down.

    Taking them in pairs halves the latency.
    """
    y = fma(x, coefficients[0], coefficients[1])
    square = x * x
    for k in range(2, len(coefficients), 2):
        y = fma(y, square, fma(x, coefficients[k], coefficients[k + 1]))
    return y


@inline
def exp_of_negative(x: Vector) -> Vector:
    """Return exp(x) for x <= 0, but at least exp(-200): products of it are never subnormal."""
    x = maximum(x, -200.0)
    whole = fma(x, 1 / _LN2, _ROUNDER)
    y = polynomial(_EXP_SERIES, fma(whole - _ROUNDER, -_LN2, x))
    return reinterpret(reinterpret(y, np.int64) + (reinterpret(whole, np.int64) << 52), np.float64)


@inline
def artanh_factor(z: Vector) -> Vector:
    """Return 2 artanh(z) / z for |z| <= 1/3."""
    return polynomial(_ARTANH_SERIES, z * z)


@inline
def log_one_plus(x: Any) -> Any:
    """Return log(1 + x) for x in [0, 1], as 2 artanh(x / (2 + x))."""
    z = x / (2.0 + x)
    return z * artanh_factor(z)

"""Network fits of bits and spins. Spins are fitted as bits, and converted at the end."""

from fastgibbs._learning.networks.binary.problem import BinaryProblem

"""The packing of bits, for `_verification`."""

from fastgibbs._kernels.base.bits import to_words as to_words

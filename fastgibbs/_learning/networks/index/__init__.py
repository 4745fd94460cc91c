"""Which products of bits have a parameter, and where each stands in one flat vector."""

from fastgibbs._learning.networks.index.base import Index, ParameterIndex, check_graph
from fastgibbs._learning.networks.index.blocks import BlockIndex
from fastgibbs._learning.networks.index.pairs import LayerIndex, PairIndex

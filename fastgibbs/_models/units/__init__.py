"""The kinds of unit: bits, spins and categories. Each says how its values lie in packed bits."""

from fastgibbs._models.units.binary import Bits, Spins
from fastgibbs._models.units.categorical import MAX_STATES, Categories, check_n_states
from fastgibbs._models.units.coding import Coding

"""Network fits of categorical units, whose rows are held one-hot.

An edge has a block of couplings, and with it comes a gauge: adding a number to a row of a block and
taking it from a field changes no probability. Steps keep the rows and columns of each block at a
sum of 0, where a ridge is least and favours no state.
"""

from fastgibbs._learning.networks.potts.problem import PottsProblem

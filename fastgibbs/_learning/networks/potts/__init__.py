"""Network fits of categorical units.

Rows are held one-hot, so the optimizer, the chains, the loop of sampled fits and the errors are
those of binary units. What is new is the layout, a block of couplings for each edge, and the gauge:
adding a number to a row of a block and taking it from a field changes no probability. Steps keep
the rows and columns of each block at a sum of 0, where a ridge is least and favours no state.
"""

from fastgibbs._learning.networks.potts.fit import fit_potts
from fastgibbs._learning.networks.potts.table import is_categorical, read_code_table

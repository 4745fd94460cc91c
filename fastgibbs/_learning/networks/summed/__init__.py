"""The exact likelihood of a small model, with missing cells and hidden units summed out.

`likelihood` has its value, gradient and information, for every kind of unit. All it needs of a
model are sums over the completions of some rows: the contract in `completions`. `bits`, `codes` and
`layers` each take those sums in the way that is quickest for their models.

`fastgibbs.exact` judges these sums in the tests. It is too slow to take their place, since it sums
one model and one pattern of missing cells at a time, and calls no kernel.
"""

from fastgibbs._learning.networks.summed.likelihood import SummedLikelihood, log_weights, use_sums

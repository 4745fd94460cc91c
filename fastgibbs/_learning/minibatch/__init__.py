"""Learning: estimates of the likelihood's gradient, and the loop that climbs it."""

from fastgibbs._learning.minibatch.fit import fit
from fastgibbs._learning.minibatch.gradient import gradient
from fastgibbs._learning.minibatch.methods import CD, PCD, LongRun
from fastgibbs._learning.minibatch.result import FitResult
from fastgibbs._learning.minibatch.stack import fit_dbn

"""Learning: estimates of the likelihood's gradient, and the loop that climbs it."""

from fastgibbs._training.fit import fit
from fastgibbs._training.gradient import gradient
from fastgibbs._training.methods import CD, PCD, LongRun
from fastgibbs._training.result import FitResult
from fastgibbs._training.stack import fit_dbn

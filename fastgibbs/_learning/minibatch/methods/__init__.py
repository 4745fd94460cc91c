"""The training methods, as immutable settings. Each says how the model's averages are estimated."""

from fastgibbs._learning.minibatch.methods.base import Method, check_method
from fastgibbs._learning.minibatch.methods.cd import CD
from fastgibbs._learning.minibatch.methods.long_run import LongRun
from fastgibbs._learning.minibatch.methods.pcd import PCD

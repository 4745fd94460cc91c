"""The training methods, as immutable settings. Each says how the model's averages are estimated."""

from fastgibbs._training.methods.base import Method, check_method
from fastgibbs._training.methods.cd import CD
from fastgibbs._training.methods.long_run import LongRun
from fastgibbs._training.methods.pcd import PCD

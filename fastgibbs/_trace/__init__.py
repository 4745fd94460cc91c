"""The result of a run, in memory or in a store, and the estimates made from it."""

from fastgibbs._trace.estimate import Estimate
from fastgibbs._trace.mixing import MixingWarning
from fastgibbs._trace.stored import open_trace
from fastgibbs._trace.trace import Trace

"""The result of a run, in memory or in a store, and the estimates made from it."""

from fastgibbs._sampling.trace.stored import open_trace
from fastgibbs._sampling.trace.trace import Trace

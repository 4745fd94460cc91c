"""The contracts between drivers, samplers and engines."""

from fastgibbs._core.engine import SLICE_NS, Engine, EngineFactory, GibbsEngine, Setup
from fastgibbs._core.sampler import GibbsPart, Sampler
from fastgibbs._core.snapshot import Snapshot

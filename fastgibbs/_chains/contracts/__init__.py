"""The contracts between drivers, samplers and engines."""

from fastgibbs._chains.contracts.engine import SLICE_NS, Engine, EngineFactory, GibbsEngine, Setup
from fastgibbs._chains.contracts.sampler import Sampler
from fastgibbs._chains.contracts.snapshot import Snapshot

"""The samplers, one file each."""

from fastgibbs._core import Sampler
from fastgibbs._samplers.block_gibbs import BlockGibbs
from fastgibbs._samplers.cycle import Cycle
from fastgibbs._samplers.defaults import gibbs_sampler, resolve_sampler
from fastgibbs._samplers.mode_jump import ModeJump
from fastgibbs._samplers.random_scan import RandomScan
from fastgibbs._samplers.swendsen_wang import SwendsenWang
from fastgibbs._samplers.systematic_scan import SystematicScan
from fastgibbs._samplers.tempering import Tempering
from fastgibbs._samplers.wolff import Wolff

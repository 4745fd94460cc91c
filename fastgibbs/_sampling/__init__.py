"""The drivers that sample and anneal."""

from fastgibbs._sampling.anneal import anneal
from fastgibbs._sampling.many import sample_many
from fastgibbs._sampling.sample import sample

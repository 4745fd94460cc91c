"""Models that each single-site kernel can run, and a plain float64 account of their fields."""

import numpy as np
from scipy import sparse

import fastgibbs as fg
from fastgibbs._chains import resume, start
from fastgibbs._chains.samplers import resolve_sampler


def kernel_names(model, sampler):
    return [factory.name for factory in resolve_sampler(model, sampler)._engines(model, 1)]


def engine_of(chains):
    return chains._ensemble.engine


KERNELS = ["sparse", "lookup", "single", "cached", "dense", "counted", "multispin"]
SCANS = [fg.RandomScan(), fg.SystematicScan(), fg.BlockGibbs()]
CASES = [
    (kernel, sampler)
    for kernel in KERNELS
    for sampler in SCANS
    if kernel in kernel_names(fg.Ising.lattice(3), sampler)
]


def case_name(value):
    return type(value).__name__ if value in SCANS else None


def running(kernel, model, n_chains, sampler=None, threads=1, seed=0, **options):
    sampler = sampler or SCANS[2 if kernel == "single" else 1]
    snapshot = start(model, n_chains, sampler=sampler, seed=seed, **options)
    return resume(snapshot, threads, kernel)


def glass(shape, seed=0, signs_only=False, periodic=True):
    bonds = sparse.triu(fg.Ising.lattice(shape, periodic=periodic).couplings, format="csr")
    bonds.data = np.random.default_rng(seed).normal(size=bonds.nnz)
    if signs_only:
        bonds.data = np.sign(bonds.data)
    return fg.Ising(bonds + bonds.T)


def full_glass(n, seed=0):
    upper = np.triu(np.random.default_rng(seed).normal(size=(n, n)), 1) / np.sqrt(n)
    return fg.Ising(upper + upper.T)


def model_for(kernel, n, seed=0):
    """An irregular model of n spins with all degrees that the kernel takes."""
    rng = np.random.default_rng(seed)
    reach = {"lookup": 3, "multispin": 3, "counted": 127}.get(kernel, n)
    upper = np.tril(np.triu(rng.normal(size=(n, n)), 1), reach) * (rng.random((n, n)) < 0.7)
    upper[0, 1:2] = 1
    if kernel in ("counted", "multispin"):
        return fg.Ising(sparse.csr_array(0.25 * np.sign(upper + upper.T)), offset=1.5)
    couplings = (upper + upper.T) * 0.5 / np.sqrt(reach)
    return fg.Ising(couplings, 0.3 * rng.normal(size=n), offset=1.5)


def log_odds(model, bits):
    """The log-odds of every unit given the others, at beta 1."""
    model = model.to_boltzmann()
    return bits @ model.weights + model.bias


def bits_of(chains):
    return np.unpackbits(chains.packed(), axis=1, count=chains.model.n_units, bitorder="little")


def packed(bits):
    return np.packbits(bits, axis=-1, bitorder="little")

"""Is the method right? The verdicts that follow from a transition matrix."""

from dataclasses import replace

import numpy as np

from fastgibbs._enumeration.quadratic import log_sum_exp
from fastgibbs._enumeration.replicas import joint_log_probabilities, swap_matrices
from fastgibbs._enumeration.space import Space
from fastgibbs._enumeration.sums import log_probabilities
from fastgibbs._models import RBM
from fastgibbs._models.arrays import Matrix
from fastgibbs._samplers import BlockGibbs, Sampler, Tempering
from fastgibbs._verification.report import Report
from fastgibbs.exact import MarkovChain
from fastgibbs.exact._balance import balance, stationary_residual
from fastgibbs.exact._transitions import step_matrix


def judge_matrix(subject: str, given: Matrix, log_p: np.ndarray) -> Report:
    """Judge a matrix against the distribution that it should converge to."""
    chain = MarkovChain(given)
    matrix, tolerance = chain._matrix, chain._tolerance
    flows, drift = balance(matrix, log_p), stationary_residual(matrix, log_p)
    return Report(
        subject=f"{subject}, {len(log_p):,} states",
        stationary=drift <= tolerance,
        irreducible=chain.irreducible,
        period=chain.period,
        reversible=flows.relative <= tolerance,
        stationary_residual=drift,
        balance_residual=flows.absolute,
        worst_pair=flows.absolute_pair,
        relative_residual=flows.relative,
        worst_relative_pair=flows.relative_pair,
        spectral_gap=chain.spectral_gap,
        matrix=matrix,
        probabilities=np.exp(log_p),
    )


def judge_method(subject: str, space: Space, sampler: Sampler) -> Report:
    """Judge the exact matrix of one of our samplers, and the parts of it that are reversible."""
    matrix, form = step_matrix(space, sampler), space.form()
    if isinstance(sampler, Tempering):
        log_p = joint_log_probabilities(form, sampler.ladder)
        swaps = max(balance(swap, log_p).relative for swap in swap_matrices(form, sampler.ladder))
        return replace(judge_matrix(subject, matrix, log_p), swap_residual=swaps)
    log_p = log_probabilities(form)
    report = judge_matrix(subject, matrix, log_p)
    if not (isinstance(sampler, BlockGibbs) and isinstance(space.model, RBM)):
        return report
    # A sweep forgets h at once, so the rows in which h is off stand for all.
    n_states = 1 << np.count_nonzero(space.free < space.model.n_visible)
    on_visible = matrix[:n_states].reshape(n_states, -1, n_states).sum(axis=1)
    log_visible = log_sum_exp(log_p.reshape(-1, n_states).T)
    visible = judge_matrix(f"{subject}, on v alone", on_visible, log_visible)
    return replace(report, visible=visible)

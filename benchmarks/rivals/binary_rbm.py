"""The Bernoulli RBM of the rbms package, on the CPU in float32."""

import time

import numpy as np

import fastgibbs as fg


def train_for(
    seconds: float,
    rows: np.ndarray,
    n_hidden: int,
    threads: int | None,
    *,
    n_chains: int,
    k: int,
    rate: float,
) -> fg.RBM:
    """Make the centered PCD updates of its own loop, without the logs and files that it writes."""
    import torch
    from rbms.bernoulli_bernoulli.classes import BBRBM
    from rbms.training.pcd import fit_batch_pcd

    torch.manual_seed(0)
    torch.set_num_threads(threads or torch.get_num_threads())
    data, weights = torch.tensor(rows, dtype=torch.float32), torch.ones(len(rows))
    rbm = BBRBM.init_parameters(n_hidden, data, torch.device("cpu"), torch.float32)
    rbm.init_grad()
    chains = rbm.init_chains(n_chains)
    optimizer = torch.optim.SGD(rbm.parameters(), lr=rate, maximize=True)
    deadline = time.perf_counter() + seconds
    with torch.no_grad():
        while time.perf_counter() < deadline:
            some = torch.randperm(len(data))[:n_chains]
            optimizer.zero_grad(set_to_none=False)
            chains, _ = fit_batch_pcd((data[some], weights[some]), chains, rbm, k, 1.0)
            optimizer.step()
    return fg.RBM(rbm.weight_matrix, rbm.vbias, rbm.hbias)

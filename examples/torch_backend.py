"""Train an RBM with PyTorch's autograd and Adam, and let fastgibbs draw the negative phase.

    python examples/torch_backend.py

The same training runs once more with chains in PyTorch alone, for a comparison of the times.
"""

import time
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

import fastgibbs as fg

BATCH_SIZE = 100
SIDE = 16


class RBM(nn.Module):
    """Its parameters have the names that `fg.RBM` gives them."""

    def __init__(self, n_visible: int, n_hidden: int) -> None:
        super().__init__()
        self.weights = nn.Parameter(0.01 * torch.randn(n_visible, n_hidden))
        self.visible_bias = nn.Parameter(torch.zeros(n_visible))
        self.hidden_bias = nn.Parameter(torch.zeros(n_hidden))

    def free_energy(self, v: Tensor) -> Tensor:
        fields = torch.addmm(self.hidden_bias, v, self.weights)
        return -v @ self.visible_bias - nn.functional.softplus(fields).sum(dim=1)


class FastChains:
    """Persistent chains in fastgibbs."""

    def __init__(self, rbm: RBM, v: Tensor, threads: int | None = None) -> None:
        model = fg.RBM(**dict(rbm.named_parameters()))
        self.rbm, self.chains = rbm, fg.Chains(model, len(v), init=v, seed=0, threads=threads)

    def sample(self, n_sweeps: int) -> Tensor:
        self.chains.set_parameters(**dict(self.rbm.named_parameters()))
        self.chains.advance(n_sweeps)
        return torch.from_numpy(self.chains.states[:, : len(self.rbm.weights)]).float()


class TorchChains:
    """The same chains in PyTorch."""

    def __init__(self, rbm: RBM, v: Tensor) -> None:
        self.rbm, self.v = rbm, v

    @torch.no_grad()
    def sample(self, n_sweeps: int) -> Tensor:
        rbm = self.rbm
        for _ in range(n_sweeps):
            p = torch.addmm(rbm.hidden_bias, self.v, rbm.weights).sigmoid_()
            h = torch.rand_like(p).lt_(p)  # faster than torch.bernoulli
            p = torch.addmm(rbm.visible_bias, h, rbm.weights.T).sigmoid_()
            self.v = torch.rand_like(p).lt_(p)
        return self.v


def train(
    data: Tensor, n_hidden: int, make_chains: Callable[[RBM, Tensor], Any], n_epochs: int, k: int
) -> fg.RBM:
    """Return the model after persistent contrastive divergence, with `k` sweeps an update."""
    torch.manual_seed(0)
    rbm = RBM(data.shape[1], n_hidden)
    optimizer = torch.optim.Adam(rbm.parameters(), lr=0.01, fused=True)
    chains = make_chains(rbm, data[:BATCH_SIZE])
    for _ in range(n_epochs):
        for batch in data[torch.randperm(len(data))].split(BATCH_SIZE):
            loss = rbm.free_energy(batch).mean() - rbm.free_energy(chains.sample(k)).mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
    return fg.RBM(**dict(rbm.named_parameters()))


def bars(n_images: int, side: int) -> Tensor:
    """Return images in which each row and each column is lit with probability 1/8."""
    lit = torch.rand(2, n_images, side, generator=torch.Generator().manual_seed(0)) < 1 / 8
    return (lit[0, :, :, None] | lit[1, :, None, :]).flatten(1).float()


def main() -> None:
    data, held_out = bars(6000, SIDE).split(5000)
    noise = (torch.rand_like(held_out) < data.mean()).float()
    for name, make_chains in ("fastgibbs", FastChains), ("PyTorch", TorchChains):
        train(data[:BATCH_SIZE], 128, make_chains, n_epochs=1, k=1)  # loads or compiles the code
        began = time.perf_counter()
        model = train(data, 128, make_chains, n_epochs=5, k=10)
        seconds = time.perf_counter() - began
        gap = (model.free_energy(noise) - model.free_energy(held_out)).mean()
        print(f"chains in {name}: {seconds:.2f} s; new images beat noise by {gap:.0f} nats")


if __name__ == "__main__":
    main()

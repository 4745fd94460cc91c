"""Recover the couplings of a spin glass from its samples, with and without knowing its graph.

    python examples/recover_couplings.py

The errors that it prints are mostly those of a finite sample.
"""

import numpy as np
from scipy import sparse

import fastgibbs as fg

SHAPE = (6, 6)


def main() -> None:
    rng = np.random.default_rng(0)
    bonds = sparse.triu(fg.Ising.lattice(SHAPE).couplings, format="csr")
    bonds.data = rng.normal(0, 0.3, bonds.nnz)
    truth = fg.Ising(bonds + bonds.T)
    spins = fg.sample(truth, 320, thin=10, seed=0).states.reshape(-1, truth.n_units)
    print(f"{len(spins):,} samples of {truth}, whose couplings have a spread of 0.3")

    starts = {
        "on the known graph": fg.Ising.lattice(SHAPE, coupling=0.0),
        "over all pairs": fg.Ising(np.zeros(truth.couplings.shape)),
    }
    for name, first in starts.items():
        model = fg.fit(spins, model=first, seed=0).model
        errors = sparse.coo_array(model.couplings - truth.couplings).data
        rms, worst = np.sqrt(np.mean(errors**2)), np.abs(errors).max()
        print(f"{name}: root mean square error {rms:.4f}, largest {worst:.4f}")


if __name__ == "__main__":
    main()

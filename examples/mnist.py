"""Train a 784x500 RBM on MNIST, and draw its filters and its samples.

    python examples/mnist.py [mnist.npz] [--best]

The file holds grey levels under "x_train", as Keras's mnist.npz does. Without one, it is looked
for at $FASTGIBBS_DATA/mnist/mnist.npz. This writes mnist.fg and mnist.png, and needs matplotlib.
"""

import argparse
import os
from pathlib import Path

import matplotlib.pyplot as plt

import fastgibbs as fg

# The best recipe that we know: the default one, run for longer.
BEST = {"epochs": 120}


def mnist_parser(description: str | None) -> argparse.ArgumentParser:
    """Return a parser whose first argument is the MNIST file."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    if folder := os.environ.get("FASTGIBBS_DATA"):
        parser.add_argument("file", nargs="?", default=Path(folder, "mnist", "mnist.npz"))
    else:
        parser.add_argument("file", help="mnist.npz; optional if FASTGIBBS_DATA is set")
    return parser


def main() -> None:
    parser = mnist_parser(__doc__)
    parser.add_argument("--best", action="store_true", help="use the longer, better recipe")
    args = parser.parse_args()

    # Grey levels become probabilities, from which new bits are drawn in each epoch.
    digits = fg.read_data(args.file, key="x_train", scale=255)
    rbm = fg.fit(digits, 500, seed=0, **(BEST if args.best else {})).model
    fg.save(rbm, "mnist.fg")

    # The chains start from noise, and are cooled so that they do not freeze in it.
    chains = fg.Chains(rbm, 100, seed=0)
    for step in range(1, 101):
        chains.beta = min(1.0, 0.5 + step / 100)
        chains.advance(100)

    figure, (left, right) = plt.subplots(1, 2, figsize=(12, 6), layout="constrained")
    fg.plot.filters(rbm, ax=left).set_title("100 of the 500 filters")
    fg.plot.states(chains.states[:, :784], ax=right).set_title("100 independent samples")
    figure.savefig("mnist.png", dpi=100)
    print("wrote mnist.fg and mnist.png")


if __name__ == "__main__":
    main()

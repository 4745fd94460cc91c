"""Fill in the hidden lower half of test digits, by clamping the upper half.

    python examples/complete_digits.py [mnist.npz] [--model mnist.fg]

Run examples/mnist.py first, for the model. This writes completed.png, and needs matplotlib.
"""

import numpy as np
from mnist import mnist_parser

import fastgibbs as fg

N_DIGITS, N_COMPLETIONS = 16, 4


def main() -> None:
    parser = mnist_parser(__doc__)
    parser.add_argument("--model", default="mnist.fg")
    args = parser.parse_args()
    rbm = fg.load(args.model)
    digits = fg.read_data(args.file, key="x_test", threshold=127)[:N_DIGITS]

    is_known = np.arange(784) < 392
    starts = np.tile(digits * is_known, (N_COMPLETIONS, 1))
    chains = fg.Chains(rbm, len(starts), init=starts, clamp=is_known, seed=0)
    chains.advance(2000)

    shown = np.vstack([digits, np.where(is_known, digits, 0.3), chains.states[:, :784]])
    ax = fg.plot.states(shown, n_columns=N_DIGITS)
    ax.set_title(f"test digits, what the model saw, and {N_COMPLETIONS} completions of each")
    ax.figure.savefig("completed.png", dpi=150, bbox_inches="tight")
    print("wrote completed.png")


if __name__ == "__main__":
    main()

"""From a survey's CSV file to a network of its yes/no answers, with intervals.

    python examples/symptom_network.py adhd.csv [COLUMN_TO_DROP ...]

It was written for the 18 ADHD symptoms of 355 children that Silk et al. (2019) published, whose
column "group" is the diagnosis. It needs pandas and matplotlib, and writes symptoms.png.
"""

import sys

import matplotlib.pyplot as plt
import pandas as pd

import fastgibbs as fg

N_DRAWS = 500


def main() -> None:
    if len(sys.argv) < 2:
        raise SystemExit(__doc__)
    answers = pd.read_csv(sys.argv[1]).drop(columns=sys.argv[2:] or ["group"])

    # Which pairs interact? A sparse graph answers yes or no for each.
    sparse = fg.fit_network(answers, graph="select", ebic_gamma=0.25, seed=0)
    print(f"{len(sparse.edges())} edges were selected\n{sparse.edges()}\n")

    # Its intervals take that graph for granted. The posterior over all pairs does not.
    draws = fg.posterior(answers, N_DRAWS, seed=0)
    edges = draws.edges()
    n_sure = sum(edge.low > 0 or edge.high < 0 for edge in edges)
    print(f"{draws}\n{n_sure} of its {len(edges)} intervals leave 0 out\n{edges}")

    figure, axes = plt.subplots(2, 2, figsize=(12, 12), width_ratios=(3, 2), layout="constrained")
    fg.plot.network(sparse, ax=axes[0])[0].set_title("selected edges")
    fg.plot.network(draws, ax=axes[1])[0].set_title("posterior")
    figure.savefig("symptoms.png", dpi=120)


if __name__ == "__main__":
    main()

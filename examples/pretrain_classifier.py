"""Classify digits by logistic regression on a stack's features, and on raw pixels.

    python examples/pretrain_classifier.py [mnist.npz]

The stack never sees a label. This needs scikit-learn and matplotlib.
"""

import numpy as np
from mnist import mnist_parser
from sklearn.linear_model import LogisticRegression

import fastgibbs as fg


def main() -> None:
    file = mnist_parser(__doc__).parse_args().file
    train, test = (fg.read_data(file, key=key, scale=255) for key in ("x_train", "x_test"))
    with np.load(file) as arrays:
        train_labels, test_labels = arrays["y_train"], arrays["y_test"]

    dbn = fg.fit_dbn(train, [500, 500], seed=0)
    for name, features in {"the stack's features": dbn.transform, "raw pixels": np.asarray}.items():
        classifier = LogisticRegression(max_iter=500)
        classifier.fit(features(train).astype(np.float32), train_labels)
        print(f"{name}: {classifier.score(features(test), test_labels):.2%} of the test digits")


if __name__ == "__main__":
    main()

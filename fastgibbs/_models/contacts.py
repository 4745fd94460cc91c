"""The pairs of sites that coupling scores predict to touch."""

from collections.abc import Sequence

import numpy as np

from fastgibbs._checks import check_count
from fastgibbs._models.columns import Name


def site_positions(numbers: Sequence[Name] | None, n_sites: int) -> np.ndarray:
    """Return each site's place in the sequence: its number, if the numbers rise or fall."""
    if numbers and all(isinstance(number, int) for number in numbers):
        positions = np.array(numbers, float)
        if (np.diff(positions) > 0).all() or (np.diff(positions) < 0).all():
            return positions
    return np.arange(n_sites, dtype=float)


def check_separation(
    separation: object, n_sites: int, numbers: Sequence[Name] | None = None
) -> int:
    """Return a separation that leaves some pair of sites."""
    least = check_count(separation, "separation", minimum=0)
    if n_sites < 2 or least >= np.ptp(site_positions(numbers, n_sites)):
        raise ValueError(
            f"no two of the {n_sites} sites are more than {least} apart; lower the separation"
        )
    return least


def top_pairs(
    scores: np.ndarray, n_pairs: int | None, separation: int, numbers: Sequence[Name] | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the two sites, from 0, of the best pairs that are more than `separation` apart.

    The best comes first. By default there are as many pairs as sites. A score of -inf leaves
    its pair out. Distances go by the sites' residue `numbers`, if they have any.
    """
    n_pairs = len(scores) if n_pairs is None else check_count(n_pairs, "n_pairs")
    least = check_separation(separation, len(scores), numbers)
    positions = site_positions(numbers, len(scores))
    first, second = np.nonzero(np.triu(np.abs(positions[:, None] - positions) > least))
    best = np.argsort(-scores[first, second], kind="stable")[:n_pairs]
    best = best[scores[first[best], second[best]] > -np.inf]
    return first[best], second[best]

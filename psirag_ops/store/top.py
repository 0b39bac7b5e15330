"""The highest few of many scores."""

import numpy as np

from psirag_ops.arrays import Floats, Ints
from psirag_ops.store.protocol import Ranking


def top(scores: Floats, k: int, refs: Ints, *, above: float = -np.inf) -> Ranking:
    """`refs` ascend, and there is one for each score."""
    floor = np.nextafter(np.float32(above), np.float32(np.inf)) if k > 0 else np.inf
    # The k-th best of a sample is no better than the true k-th, and spares a partition of everything.
    if len(sample := scores[::32]) > k > 0:
        floor = max(floor, np.partition(sample, -k)[-k])
    places = np.flatnonzero(scores >= floor)
    if len(places) > k > 0:
        places = places[scores[places] >= np.partition(scores[places], -k)[-k]]
    places = places[np.argsort(-scores[places], kind="stable")[:k]]
    return Ranking(refs[places], scores[places])

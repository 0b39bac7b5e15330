"""Vector search from the top of the tree down."""

import numpy as np

from psirag_ops.arrays import Floats
from psirag_ops.search.results import best
from psirag_ops.settings.search import SearchSettings
from psirag_ops.store.protocol import Ranking, View

_MOST_ROOTS = 5000


def by_vector(view: View, vector: Floats, settings: SearchSettings) -> Ranking:
    """The candidates that the vector search brings to `hybrid` and `auto`."""
    reached = descend(view, vector, settings.candidates, settings) if settings.vectors == "tree" else None
    return view.nearest(vector, settings.candidates) if reached is None else reached


def descend(view: View, vector: Floats, k: int, settings: SearchSettings) -> Ranking | None:
    """The best `k` of the chunks that the beam reaches, or None where the store's own search does better."""
    manifest = view.manifest
    if manifest.partition_by == "document_id" and manifest.documents > _MOST_ROOTS:
        return None  # scoring every root would be a scan already
    centroids = settings.descent == "centroids"
    level = view.branches(None, vector, centroids=centroids)
    if not level.visible.all():
        # A hidden chunk pulls its ancestors' vectors and takes a place in the beam, so a descent would
        # lose recall to documents that the caller cannot see, and find few hits under a narrow filter.
        return None
    refs, scores = [], []
    while True:
        leaves = level.layers == 0
        refs.append(level.refs[leaves])
        scores.append(level.scores[leaves])
        if leaves.all():
            break
        beam = best(level.refs[~leaves], level.scores[~leaves], settings.beam)
        level = view.branches(beam.refs, vector, centroids=centroids)
    distinct, first = np.unique(np.concatenate(refs), return_index=True)
    return best(distinct, np.concatenate(scores)[first], k)

"""RAPTOR's clustering of one layer (Sarthi et al., 2024): UMAP, then Gaussian mixtures chosen by BIC."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from psirag_ops.arrays import Floats, Ints
from psirag_ops.errors import PsiragError
from psirag_ops.pairs.score import Hashes, row_hashes
from psirag_ops.progress import Advance
from psirag_ops.tree.split import Limits, split_by_similarity

DIMENSIONS = 10
_THRESHOLD = 0.1
_MAX_COMPONENTS = 50
_PATIENCE = 10  # larger mixtures tried after the best so far
_LOCAL_NEIGHBOURS = 10
_PROGRESS = 0.9  # a cluster that keeps more of its rows than this is not clustered again


def require_extra() -> None:
    if not (find_spec("umap") and find_spec("sklearn")):
        raise PsiragError("--builder raptor needs umap-learn and scikit-learn; install the `raptor` extra")


@dataclass(frozen=True)
class Layer:
    """One partition's nodes on one layer, sorted by key."""

    vectors: Floats
    keys: Hashes
    tokens: Ints
    limits: Limits

    def clusters(self, seed: int, advance: Advance = lambda _: None) -> list[Ints]:
        """Distinct sets of rows that fit the limits and cover all rows. A row may be in several.

        There are fewer sets than rows, if any two rows fit together, so layers come to an end.
        """
        count, found = len(self.keys), list[Ints]()
        if count <= DIMENSIONS + 1:
            advance(count)
            return self.parts()
        with _quietly():
            wholes, done = self._global(np.arange(count), seed), 0
            for number, whole in enumerate(wholes, 1):
                found += self._local(whole, count, seed)
                advance(count * number // len(wholes) - done)
                done = count * number // len(wholes)
        distinct = list({rows.tobytes(): rows for rows in found}.values())
        return distinct if len(distinct) <= _PROGRESS * count else self.parts()

    def parts(self, rows: Ints | None = None) -> list[Ints]:
        """Disjoint sets that fit, by the Ψ builder's rebalancing: for what the mixtures cannot divide."""
        rows = np.arange(len(self.keys)) if rows is None else rows
        if self._fits(rows):
            return [rows]
        parts = split_by_similarity(self.vectors[rows], self.keys[rows], self.tokens[rows], self.limits)
        return [rows[part] for part in parts]

    def _global(self, rows: Ints, seed: int) -> list[Ints]:
        return self._mixture(rows, int((len(rows) - 1) ** 0.5), seed)

    def _local(self, whole: Ints, out_of: int, seed: int) -> list[Ints]:
        found = []
        for rows in self._mixture(whole, _LOCAL_NEIGHBOURS, seed):
            if self._fits(rows) or len(rows) > _PROGRESS * out_of:
                found += self.parts(rows)
            else:
                found += [
                    s for again in self._global(rows, seed) for s in self._local(again, len(rows), seed)
                ]
        return found

    def _fits(self, rows: Ints) -> bool:
        return bool(self.limits.load(len(rows), self.tokens[rows].sum()) <= 1)

    def _mixture(self, rows: Ints, neighbours: int, seed: int) -> list[Ints]:
        """Copies of a vector count once, and stay together."""
        _, first, which = np.unique(row_hashes(self.vectors[rows]), return_index=True, return_inverse=True)
        if len(first) <= DIMENSIONS + 1:
            return [rows]
        points = reduce(self.vectors[rows[first]], neighbours, seed)
        chances = _best_mixture(points, seed).predict_proba(points)
        # Spread over more than ten components, a row may pass the threshold in none.
        members = (chances > _THRESHOLD) | (chances == chances.max(axis=1, keepdims=True))
        return [rows[column] for column in members[which].T if column.any()]


@contextmanager
def _quietly() -> Iterator[None]:
    """UMAP and the mixtures warn of every small or flat cluster, and threads only slow them down."""
    import_module("sklearn.mixture")  # the limit reaches only libraries that are loaded
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        yield


def reduce(vectors: Floats, neighbours: int, seed: int) -> np.ndarray:
    umap: Any = import_module("umap")  # takes seconds

    # The default, spectral start is not repeatable on small or symmetric sets, whatever the seed.
    reducer = umap.UMAP(
        n_neighbors=neighbours,
        n_components=min(DIMENSIONS, vectors.shape[1]),
        metric="cosine",
        init="pca",
        disconnection_distance=np.inf,
        random_state=seed,
    )
    return np.asarray(reducer.fit_transform(vectors), np.float64)


def _best_mixture(points: np.ndarray, seed: int) -> Any:
    from sklearn.mixture import GaussianMixture

    best, least = None, np.inf
    for components in range(1, min(_MAX_COMPONENTS + 1, len(points))):
        mixture = GaussianMixture(components, random_state=seed).fit(points)
        if (criterion := mixture.bic(points)) < least:
            best, least = mixture, criterion
        elif best is not None and components - best.n_components >= _PATIENCE:
            break
    return best

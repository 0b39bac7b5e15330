"""Vectors of awkward kinds, and the slow, obvious builder that the fast one must equal."""

from itertools import combinations

import numpy as np
import pytest

KINDS = ("scattered", "clustered", "near copies", "copies", "lattice", "cone")


def unit_rows(rows):
    return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float32)


def make_vectors(kind, count, dimensions=24, seed=0):
    rng = np.random.default_rng(seed)
    noise = rng.normal(size=(count, dimensions))
    centres = rng.normal(size=(count // 25 + 1, dimensions))
    around = centres[rng.integers(len(centres), size=count)]
    if kind == "lattice":  # few distinct scores, so ties decide nearly everything
        return unit_rows(np.sign(noise[:, :9]))
    if kind == "cone":  # as many encoders' vectors lie
        return unit_rows(noise + 5 * centres[0])
    spread = {"scattered": 100, "clustered": 0.2, "near copies": 1e-3, "copies": 0}[kind]
    return unit_rows(around + spread * noise)


def ranked_pairs(vectors):
    """Every pair, best first: copies ahead of all else, and ties by row."""
    grid = np.rint(vectors.astype(np.float64) * 2**26).astype(np.int64)
    scores, rows = (grid @ grid.T).tolist(), [row.tobytes() for row in vectors]
    pairs = combinations(range(len(vectors)), 2)
    return sorted(pairs, key=lambda p: (-np.inf if rows[p[0]] == rows[p[1]] else -scores[p[0]][p[1]], p))


def naive_pairs(vectors):
    """Kruskal's algorithm."""
    part, chosen = list(range(len(vectors))), []
    for one, other in ranked_pairs(vectors):
        if (old := part[one]) != (new := part[other]):
            chosen.append((one, other))
            part = [new if label == old else label for label in part]
    return chosen


def naive_parents(vectors):
    """The paper's builder, pair by pair."""
    parents = [-1] * len(vectors)

    def path(node):
        return [node] if parents[node] < 0 else [node, *path(parents[node])]

    for one, other in ranked_pairs(vectors):
        low, high = sorted([path(one), path(other)], key=len)
        if low[-1] == high[-1]:
            continue
        if len(low) == len(high):
            parents[low[-1]] = parents[high[-1]] = len(parents)
            parents.append(-1)
        else:
            parents[low[-1]] = high[len(low)]
    return parents


def leaf_sets(parents, names):
    """The inner nodes, each as the set of the `names` of the leaves beneath it."""
    beneath = {}
    for leaf, name in enumerate(names):
        node = parents[leaf]
        while node >= 0:
            beneath.setdefault(node, set()).add(name)
            node = parents[node]
    return {frozenset(leaves) for leaves in beneath.values()}


def listed(pairs):
    return list(zip(pairs.first.tolist(), pairs.second.tolist(), strict=True))


class CountingEngine:
    """Runs tasks in turn, as copies that went through pickle, and counts the pairs that they compare."""

    def __init__(self, workers=1, gpus=0):
        self.workers, self.gpus, self.compared = workers, gpus, 0

    def for_work(self, seconds):
        return self

    def share(self, matrix):
        return matrix

    def map(self, stage, tasks, *, holds_gil=False):
        import pickle

        from psirag_ops.pairs.space import pair_count

        for task in tasks:
            self.compared += pair_count(getattr(task, "blocks", []))
            yield stage(pickle.loads(pickle.dumps(task)))


@pytest.fixture
def small_blocks(monkeypatch):
    """Sends even a dozen rows through neighbour lists, in many blocks."""
    monkeypatch.setattr("psirag_ops.pairs.dense.MAX_ROWS", 1)
    monkeypatch.setattr("psirag_ops.pairs.space.BLOCK_ROWS", 70)
    monkeypatch.setattr("psirag_ops.pairs.space._MIN_BLOCK_ROWS", 10)

"""The compiled inner loops. They share a file because Numba's cache only notices changes to its own."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from psirag_ops.arrays import Floats, Ints
from psirag_ops.pairs.neighbours import EMPTY
from psirag_ops.pairs.score import GRID, Scores

Others = NDArray[np.int32]


@njit(cache=True, nogil=True, fastmath=True)
def _score(vectors: Floats, row: int, other: int) -> float:
    """As `pairs.score` defines it: exact, so the compiler may reorder the sum."""
    total = 0.0
    for at in range(vectors.shape[1]):
        total += np.float64(np.rint(vectors[row, at] * GRID)) * np.float64(np.rint(vectors[other, at] * GRID))
    return total / (np.float64(GRID) * GRID)


@njit(cache=True, nogil=True)
def _insert(others: Others, scores: Scores, row: int, other: int, score: float) -> bool:
    last = place = others.shape[1] - 1
    while place >= 0 and (
        scores[row, place] < score or (scores[row, place] == score and others[row, place] > other)
    ):
        place -= 1
    if place == last or (place >= 0 and others[row, place] == other):
        return False
    for at in range(last, place + 1, -1):
        others[row, at], scores[row, at] = others[row, at - 1], scores[row, at - 1]
    others[row, place + 1], scores[row, place + 1] = other, score
    return True


@njit(cache=True, nogil=True)
def merge(others: Others, scores: Scores, rows: Ints, partners: Ints, offered: Scores) -> None:
    """Put each partner in its row's list, if it ranks high enough and is not there already."""
    for at in range(len(rows)):
        _insert(others, scores, rows[at], partners[at], offered[at])


@njit(cache=True, nogil=True)
def admit(
    products: Floats,
    left_terms: Floats,
    right_terms: Floats,
    left: Ints,
    right: Ints,
    diagonal: bool,
    groups: Ints,
    vectors: Floats,
    places: Ints,
    others: Others,
    scores: Scores,
) -> int:
    """Score the pairs of a tile that might enter a list, and return how many of those did not.

    With each row's terms being (scale, offset), no pair scores more than its product times both scales
    plus both offsets. Nearly all pairs fall short of both floors by that, and are never looked at again.
    A `diagonal` tile has the same rows on both sides. `places` says where each row is in `vectors`.
    """
    width, last = len(right), others.shape[1] - 1
    scales, offsets, floors = (
        np.empty(width, np.float32),
        np.empty(width, np.float32),
        np.empty(width, np.float32),
    )
    for j in range(width):
        scales[j], offsets[j], floors[j] = right_terms[j, 0], right_terms[j, 1], scores[right[j], last]
    flags = np.zeros(-(-width // 8) * 8, np.uint8)
    words = flags.view(np.uint64)
    wasted = 0
    for i in range(len(left)):
        row, scale, offset = left[i], left_terms[i, 0], left_terms[i, 1]
        floor = np.float32(scores[row, last])
        for j in range(width):  # free of branches, so that it runs on vector registers
            ceiling = products[i, j] * scale * scales[j] + offset + offsets[j]
            flags[j] = (ceiling >= floor) | (ceiling >= floors[j])
        for word in range(i // 8 if diagonal else 0, len(words)):
            if words[word] == 0:
                continue
            for j in range(word * 8, word * 8 + 8):
                if not flags[j] or groups[row] == groups[right[j]] or (diagonal and j < i):
                    continue
                ceiling = products[i, j] * scale * scales[j] + offset + offsets[j]
                if ceiling < floor and ceiling < floors[j]:
                    continue
                other = right[j]
                score = _score(vectors, places[row], places[other])
                entered = _insert(others, scores, row, other, score)
                entered |= _insert(others, scores, other, row, score)
                wasted += not entered
                floor, floors[j] = np.float32(scores[row, last]), scores[other, last]
    return wasted


@njit(cache=True, nogil=True)
def best_exits(rows: Ints, others: Others, scores: Scores, groups: Ints, best: Scores, exits: Ints) -> None:
    """For each group, the best listed pair that leaves it: its score, and `lower row * rows + higher row`."""
    count = len(groups)
    for line, row in enumerate(rows):
        for at in range(others.shape[1]):
            other, score = others[line, at], scores[line, at]
            if other == EMPTY or groups[other] == groups[row]:
                continue
            pair = min(row, other) * count + max(row, other)
            for group in (groups[row], groups[other]):
                if score > best[group] or (score == best[group] and pair < exits[group]):
                    best[group], exits[group] = score, pair

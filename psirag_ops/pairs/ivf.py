"""Approximate neighbours: each row is compared only with the k-means cells nearest to it."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa

from psirag_ops.arrays import Floats, Ints
from psirag_ops.engine.protocol import Rows
from psirag_ops.pairs.compare import Block, Comparison, compare
from psirag_ops.pairs.score import gather, window
from psirag_ops.pairs.space import BLOCK_ROWS, Space
from psirag_ops.pairs.vectors import add_runs, unit

CELL_ROWS = 400
PROBES = 12
_MAX_CELL_ROWS = 8 * CELL_ROWS
_SAMPLE_PER_CELL = 40
_ROUNDS = 4
_TASK_ROWS = 160_000  # on both sides of one task's blocks


@dataclass(frozen=True)
class Probe:
    matrix: Rows
    rows: Ints
    centres: Floats
    count: int


def probe(task: Probe) -> pa.Table:
    """For each row, its `count` nearest centres, nearest first."""
    rows, centres = len(task.rows), len(task.centres)
    vectors = np.concatenate([task.centres, window(task.matrix, task.rows)[task.rows]])
    places, floors = np.arange(centres + rows), np.repeat([np.inf, -np.inf], [centres, rows])
    found = compare(
        Comparison(vectors, places, [(places[centres:], places[:centres])], places, floors, task.count)
    )
    return found.select(["second"])


def ivf_tasks(space: Space) -> list[list[Block]]:
    """Each cell within itself first, which raises the floors; then each against the rows that probe it."""
    centres = _train(space)
    nearest = _nearest(space, np.arange(len(space)), centres, min(PROBES, len(centres)))
    homes, visits = list[Block](), list[Block]()
    cells = zip(_by_cell(nearest[:, :1], len(centres)), _by_cell(nearest[:, 1:], len(centres)), strict=True)
    for members, visitors in cells:
        # A cell that training could not split holds rows that are all alike, so any part of it will do.
        pieces = -(-len(members) // _MAX_CELL_ROWS)
        for piece in range(pieces):
            own, guests = members[piece::pieces], visitors[piece::pieces]
            homes.append((own, own))
            visits += [(guests[at : at + BLOCK_ROWS], own) for at in range(0, len(guests), BLOCK_ROWS)]
    return [*_packed(homes, space.engine.workers), *_packed(visits, space.engine.workers)]


def _train(space: Space) -> Floats:
    """Spherical k-means on the first rows, which are a fair sample because rows are sorted by a hash.

    Each round drops the cells that nothing joined and splits those that too much did.
    """
    cells = -(-len(space) // CELL_ROWS)
    rows = np.arange(min(len(space), cells * _SAMPLE_PER_CELL))
    sample = gather(space.matrix, space.rows[rows])
    centres = sample[:cells]
    for round_number in range(_ROUNDS):
        groups = [own for own in _by_cell(_nearest(space, rows, centres, 1), len(centres)) if len(own)]
        if round_number < _ROUNDS - 1:
            groups = [part for own in groups for part in _halved(sample, own)]
        starts = np.cumsum([0, *map(len, groups[:-1])])
        centres = unit(add_runs(sample, np.concatenate(groups), starts))
    return centres


def _halved(sample: Floats, rows: Ints) -> list[Ints]:
    """`rows` in parts of a cell's size, each cut made across the line between two of them."""
    if len(rows) <= 2 * _SAMPLE_PER_CELL:
        return [rows]
    along = sample[rows].astype(np.float64) @ (sample[rows[0]].astype(np.float64) - sample[rows[1]])
    halves = np.array_split(rows[np.argsort(along, kind="stable")], 2)
    return [part for half in halves for part in _halved(sample, np.sort(half))]


def _nearest(space: Space, rows: Ints, centres: Floats, count: int) -> Ints:
    tasks = [Probe(space.matrix, space.rows[run], centres, count) for run in space.runs(rows)]
    return np.concatenate([found["second"].to_numpy() for found in space.engine.map(probe, tasks)]).reshape(
        -1, count
    )


def _by_cell(cells: Ints, count: int) -> list[Ints]:
    """For each of `count` cells, the ascending rows of `cells` that name it."""
    named = cells.ravel().astype(np.min_scalar_type(count))  # narrow integers sort in linear time
    rows = np.argsort(named, kind="stable") // max(cells.shape[1], 1)
    return np.split(rows, np.cumsum(np.bincount(named, minlength=count))[:-1])


def _packed(blocks: list[Block], workers: int) -> Iterator[list[Block]]:
    """Blocks in tasks of about equal size, as many as keep every worker busy."""
    ends = np.cumsum([len(left) + (left is not right) * len(right) for left, right in blocks])
    if blocks:
        count = -(-ends[-1] // (_TASK_ROWS * workers)) * workers
        cuts = np.searchsorted(ends, np.arange(count + 1) * ends[-1] // count, side="right")
        yield from (blocks[start:end] for start, end in pairwise(np.unique(cuts)))

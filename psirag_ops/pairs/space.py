"""One tree's rows of a shared matrix, and the comparisons that an engine runs on them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from psirag_ops.arrays import Ints, Mask
from psirag_ops.engine.protocol import Engine, Rows
from psirag_ops.pairs.compare import Block, Comparison, compare
from psirag_ops.pairs.kernels import merge
from psirag_ops.pairs.neighbours import Neighbours
from psirag_ops.pairs.score import Pairs
from psirag_ops.progress import Advance

BLOCK_ROWS = 16_384
_GPU_BLOCK_NUMBERS = 100_000_000  # rows times dimensions; a block is uploaded for each task that it is in
_MIN_BLOCK_ROWS = 1024
_TASKS_PER_WORKER = 16  # in one call to the engine, which bounds what tasks and results hold


@dataclass(frozen=True)
class Space:
    engine: Engine
    matrix: Rows
    rows: Ints
    """Ascending. Lists, blocks and pairs count rows by their place here."""
    dimensions: int

    def __len__(self) -> int:
        return len(self.rows)

    def runs(self, rows: Ints) -> list[Ints]:
        """`rows` in equal runs, as many as keep every worker busy."""
        workers = self.engine.gpus or self.engine.workers
        count = min(-(-len(rows) // (self._block_rows * workers)) * workers, -(-len(rows) // _MIN_BLOCK_ROWS))
        return np.array_split(rows, count) if count else []

    def across(self, few: Ints, many: Ints) -> list[list[Block]]:
        """Tasks that compare each of `few` with each of `many`."""
        lefts = [few[at : at + self._block_rows] for at in range(0, len(few), self._block_rows)]
        return [[(left, right)] for right in self.runs(many) for left in lefts]

    def sweep(
        self,
        lists: Neighbours,
        tasks: Sequence[Sequence[Block]],
        advance: Advance = lambda _: None,
        *,
        groups: Ints | None = None,
        only: Mask | None = None,
    ) -> None:
        """Improve `lists`, or `only` some, by the tasks' pairs, other than those within one of `groups`.

        Each wave of tasks starts from the floors that the waves before it reached, so it scores and
        returns little. Neither that nor the shape of the blocks changes what the lists end up holding.
        """
        done, workers = 0, self.engine.gpus or self.engine.workers
        while done < len(tasks):
            wave = tasks[done : done + min(max(done, workers), _TASKS_PER_WORKER * workers)]
            places = [self._places(blocks) for blocks in wave]
            work = [
                Comparison(
                    self.matrix,
                    self.rows[used],
                    _within(blocks, used, len(self)),
                    used if groups is None else groups[used],
                    lists.floors[used] if only is None else np.where(only[used], lists.floors[used], np.inf),
                    lists.others.shape[1],
                )
                for blocks, used in zip(wave, places, strict=True)
            ]
            for found, blocks, used in zip(self.engine.map(compare, work), wave, places, strict=True):
                merge(lists.others, lists.scores, *_writable(Pairs.from_table(found).renumbered(used)))
                advance(pair_count(blocks))
            done += len(wave)

    @cached_property
    def _block_rows(self) -> int:
        return _GPU_BLOCK_NUMBERS // self.dimensions if self.engine.gpus else BLOCK_ROWS

    def _places(self, blocks: Iterable[Block]) -> Ints:
        used = np.zeros(len(self), bool)
        for left, right in blocks:
            used[left] = used[right] = True
        return np.flatnonzero(used)


def pair_count(blocks: Iterable[Block]) -> int:
    return sum(len(left) * len(right) // (2 if left is right else 1) for left, right in blocks)


def _within(blocks: Iterable[Block], used: Ints, count: int) -> list[Block]:
    place = np.empty(count, np.int64)
    place[used] = np.arange(len(used))
    return [(own := place[left], own if left is right else place[right]) for left, right in blocks]


def _writable(pairs: Pairs) -> Pairs:
    """Numba would compile a second copy of a kernel for Arrow's read-only arrays."""
    return pairs._replace(scores=pairs.scores.copy())

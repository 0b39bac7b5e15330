"""Where each key of a cache is. A process reads a segment's keys once, and then finds any by bisection."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from psirag_ops.arrays import Ints, prefixes, spans
from psirag_ops.errors import DamagedError
from psirag_ops.folder import Folder

GROUP_ROWS = 2048
"""In each row group of a segment: the least that a lookup reads."""

_ROW_BITS = 32
_updating = threading.Lock()


@dataclass(frozen=True)
class SegmentIndex:
    lengths: Mapping[str, int] = field(default_factory=dict)
    """Each segment's rows, oldest segment first."""
    keys: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    """The prefix of every row's key, sorted."""
    places: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    """Of each of those rows: its segment's number in the high bits, and its row there in the low."""

    def positions(self, keys: Ints) -> Ints:
        """The place of each key's first row, or -1."""
        order, positions = np.argsort(keys), np.full(len(keys), -1)
        found, _, _, first = self._find(keys[order])
        positions[order[found]] = first
        return positions

    def locate(self, keys: Ints) -> dict[str, Ints]:
        """For each segment that answers some of `keys`, oldest first, the rows that do."""
        keys = np.sort(keys)
        _, places, counts, first = self._find(keys[np.diff(keys, prepend=-1) != 0])
        places = np.sort(places[places >> _ROW_BITS == np.repeat(first, counts) >> _ROW_BITS])
        starts = np.flatnonzero(np.diff(places >> _ROW_BITS, prepend=-1))
        names, rows = list(self.lengths), np.split(places & (2**_ROW_BITS - 1), starts[1:])
        return {names[places[start] >> _ROW_BITS]: own for start, own in zip(starts, rows, strict=False)}

    def _find(self, keys: Ints) -> tuple[Ints, Ints, Ints, Ints]:
        """Which `keys` are here, the places of all their rows, and for each its count and least place."""
        starts, ends = self.keys.searchsorted(keys), self.keys.searchsorted(keys, side="right")
        found = np.flatnonzero(ends > starts)
        counts = (ends - starts)[found]
        places = self.places[spans(starts[found], counts)]
        return found, places, counts, np.minimum.reduceat(places, counts.cumsum() - counts)

    def updated(self, folder: Folder, names: list[str]) -> "SegmentIndex":
        """For the segments `names`, reading only the new ones."""
        added = {}
        for name in names:
            if name not in self.lengths:
                try:
                    added[name] = prefixes(folder.read_table(name, ["key"])["key"])
                except (DamagedError, ValueError, KeyError) as error:
                    if folder.exists(name):
                        raise DamagedError(f"{folder}/{name}") from error
                    return self.updated(folder, segment_names(folder))  # it has just been merged
        numbers = {name: number << _ROW_BITS for number, name in enumerate(names)}
        renumbered = np.array([numbers.get(name, -1) for name in self.lengths], np.int64)
        places = renumbered[self.places >> _ROW_BITS] | (self.places & (2**_ROW_BITS - 1))
        keys = np.concatenate([self.keys[places >= 0], *added.values()])
        places = np.concatenate(
            [places[places >= 0], *(numbers[n] + np.arange(len(added[n])) for n in added)]
        )
        order = np.argsort(keys, kind="stable")  # which merges runs that are sorted already
        lengths = {name: len(added[name]) if name in added else self.lengths[name] for name in names}
        return SegmentIndex(lengths, keys[order], places[order])


def segment_names(folder: Folder) -> list[str]:
    return [name for name in folder.names() if name.endswith(".parquet")]


def segment_index(folder: Folder) -> SegmentIndex:
    """Safe to remember, because a segment never changes and no name is used twice."""
    with _updating:
        remembered, names = _remembered(folder), segment_names(folder)
        if names != list(remembered[0].lengths):
            remembered[0] = remembered[0].updated(folder, names)
        return remembered[0]


@lru_cache(maxsize=16)
def _remembered(folder: Folder) -> list[SegmentIndex]:
    return [SegmentIndex()]

"""Neighbours on a CUDA device: float16 products rule pairs out, and the rest are scored exactly there.

Only the pairs that may enter a list come back to the host.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from psirag_ops.arrays import Floats, Ints
from psirag_ops.pairs.neighbours import Neighbours
from psirag_ops.pairs.score import GRID, Pairs

_TILE_SCORES = 2**28  # 512 MB of float16
_STRIP = 64  # columns that are ruled out together, by their maximum
_MOST_CANDIDATES = 32  # for each place in a list; beyond that, the rows are too alike for float16
_RESCORED_NUMBERS = 2**26  # gathered at once, on each side

_one_at_a_time = threading.Lock()


def margin(dimensions: int) -> float:
    """How far a float16 product of two vectors no longer than 1.02 can be from their score.

    Rounding each side and the result costs 2^-11 three times. The second term covers a float32 sum that
    truncates at each step, and coordinates that are too small for float16.
    """
    return 3.3 * 2.0**-11 + dimensions * 2.0**-21


def offers(
    device: str, vectors: Floats, rows: Ints, left: Ints, right: Ints, groups: Ints, lists: Neighbours
) -> Iterator[Pairs]:
    """Each side's best partners on the other side. `rows` says where each of them is in `vectors`."""
    with _one_at_a_time, _float32_sums():
        ours = _upload(vectors, rows[left], device)
        theirs = ours if left is right else _upload(vectors, rows[right], device)
        yield from _best(ours, theirs, left, right, groups, lists)
        if left is not right:
            yield from _best(theirs, ours, right, left, groups, lists)


def _best(
    down: Tensor, across: Tensor, own: Ints, others: Ints, groups: Ints, lists: Neighbours
) -> Iterator[Pairs]:
    def send(array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(down.device)

    length, width = lists.others.shape[1], len(others)
    strip = _STRIP if width >= 4 * _STRIP * length else 1
    padded = torch.nn.functional.pad(across.half(), (0, 0, 0, -width % strip))
    same_group = _SameGroup(send(groups[others]))
    floors, own_groups = send(lists.floors[own]), send(groups[own])

    def candidates(tile: Tensor, columns: Tensor, error: float) -> tuple[Tensor, Tensor] | None:
        products = down[tile].to(columns.dtype) @ columns.T
        products[:, width:] = -torch.inf
        same_group.mask(products, own_groups[tile])
        found = _candidates(products.view(len(tile), -1, strip), floors[tile], length, error)
        return found and (tile[found[0]], found[1])

    def scored(found: tuple[Tensor, Tensor]) -> Iterator[Pairs]:
        step = _RESCORED_NUMBERS // down.shape[1]
        for i, j in zip(torch.split(found[0], step), torch.split(found[1], step), strict=True):
            scores = (down[i].double() * across[j].double()).sum(dim=1)
            kept = scores >= floors[i]
            yield Pairs(own[i[kept].cpu().numpy()], others[j[kept].cpu().numpy()], scores[kept].cpu().numpy())

    for tile in torch.split((~floors.isposinf()).nonzero()[:, 0], max(1, _TILE_SCORES // width)):
        if not len(tile):
            continue
        if found := candidates(tile, padded, margin(down.shape[1])):
            yield from scored(found)
            continue
        exact = torch.nn.functional.pad(across.double(), (0, 0, 0, -width % strip))
        for part in tile.chunk(4):
            found = candidates(part, exact, 0)
            assert found
            yield from scored(found)


def _candidates(strips: Tensor, floors: Tensor, length: int, error: float) -> tuple[Tensor, Tensor] | None:
    """Rows and columns of all products that may be among their row's best. None if `error` leaves too many.

    At least `length` products reach the `length`-th highest maximum of a strip. So no score that belongs in
    the list is lower than that less `error`, and its own product is lower by at most `error` again.
    """
    peaks = strips.amax(dim=2)
    reached = peaks.topk(min(length, peaks.shape[1]), dim=1).values[:, -1].double()
    least = (torch.maximum(reached - error, floors) - error).clamp(min=-4)  # a masked product is below it
    most = _MOST_CANDIDATES * length * len(strips) if error else torch.inf
    rows, which = (peaks >= least[:, None]).nonzero(as_tuple=True)
    if len(rows) > most:
        return None
    hits, within = (strips[rows, which] >= least[rows, None]).nonzero(as_tuple=True)
    return None if len(hits) > most else (rows[hits], which[hits] * strips.shape[2] + within)


class _SameGroup:
    """Masks the products of rows and columns of one group."""

    def __init__(self, groups: Tensor) -> None:
        self._groups = groups
        self._sorted, self._order = groups.sort()
        self._distinct = bool((self._sorted[1:] != self._sorted[:-1]).all())

    def mask(self, products: Tensor, groups: Tensor) -> None:
        if self._distinct:  # a row has at most one such column, so the products need not be read
            places = torch.searchsorted(self._sorted, groups).clamp(max=len(self._sorted) - 1)
            rows = (self._sorted[places] == groups).nonzero()[:, 0]
            products[rows, self._order[places[rows]]] = -torch.inf
        else:
            products[:, : len(self._groups)].masked_fill_(groups[:, None] == self._groups, -torch.inf)


def _upload(vectors: Floats, rows: Ints, device: str) -> Tensor:
    """Rounded to the grid, as `score.gather` does."""
    return torch.from_numpy(vectors[rows]).to(device).mul_(float(GRID)).round_().div_(float(GRID))


@contextmanager
def _float32_sums() -> Iterator[None]:
    """By default cuBLAS may add partial sums in float16, which `margin` does not allow for."""
    matmul = torch.backends.cuda.matmul
    before = matmul.allow_fp16_reduced_precision_reduction, matmul.allow_fp16_accumulation
    matmul.allow_fp16_reduced_precision_reduction = matmul.allow_fp16_accumulation = False
    try:
        yield
    finally:
        matmul.allow_fp16_reduced_precision_reduction, matmul.allow_fp16_accumulation = before

"""Products on a CUDA device. Only the pairs that enter a list come back from it."""

import sys
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

import numpy as np

from psirag_ops.arrays import Floats, Ints
from psirag_ops.pairs.neighbours import Neighbours
from psirag_ops.pairs.score import Pairs

_TILE = 4096  # 128 MB of scores
_DRIVER_FILES = ("/dev/nvidiactl", "/dev/dxg")  # Linux, and Linux under Windows


@cache
def cuda_device() -> str | None:
    """Importing torch takes seconds, so it is asked only where there is a driver, or it is loaded anyway."""
    if "torch" not in sys.modules and not any(Path(name).exists() for name in _DRIVER_FILES):
        return None
    import torch

    return "cuda" if torch.cuda.is_available() else None


def offers(
    vectors: Callable[[Ints], Floats], left: Ints, right: Ints, groups: Ints, lists: Neighbours
) -> Iterator[Pairs]:
    """For each tile, both sides' best partners in it. Reads the lists' floors anew after each offer.

    Products are float64, so they are the exact scores and no TF32 setting can touch them.
    """
    import torch

    def send(array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(array).to(cuda_device())

    across = send(vectors(right))
    for top in range(0, len(left), _TILE):
        rows = left[top : top + _TILE]
        down = send(vectors(rows)).double()
        for start in range(top if left is right else 0, len(right), _TILE):
            columns = right[start : start + _TILE]
            tile = down @ across[start : start + _TILE].double().T
            tile.masked_fill_(send(groups[rows])[:, None] == send(groups[columns]), -torch.inf)
            for scores, own, other in ((tile, rows, columns), (tile.T, columns, rows)):
                last = scores.topk(min(lists.others.shape[1], len(other)), dim=1).values[:, -1]
                floors = torch.maximum(last, send(lists.floors[own]))
                i, j = torch.nonzero((scores >= floors[:, None]) & scores.isfinite(), as_tuple=True)
                yield Pairs(own[i.cpu().numpy()], other[j.cpu().numpy()], scores[i, j].cpu().numpy())

"""The torch code that CUDA runs, here on the CPU."""

import numpy as np
import pytest
import torch

from psirag_ops.pairs import device
from psirag_ops.pairs.forest import spanning_pairs
from psirag_ops.pairs.score import gather
from tests.support.trees import KINDS, CountingEngine, make_vectors, unit_rows


@pytest.mark.parametrize("most_candidates", [1, 1000], ids=["falls back to float64", "float16"])
@pytest.mark.parametrize("kind", KINDS)
def test_it_gives_the_pairs_and_scores_of_the_cpu(monkeypatch, kind, most_candidates):
    vectors, partitions = make_vectors(kind, 701, 50), np.zeros(701, np.int64)
    expected = spanning_pairs(vectors, partitions, CountingEngine())
    changes = {
        "dense.MAX_ROWS": 1,
        "compare.cuda_gpu": lambda: "cpu",
        "compare._WORTH_A_GPU": 0,
        "compare._on_cpu": None,
        "space._GPU_BLOCK_NUMBERS": 400 * vectors.shape[1],
        "space._MIN_BLOCK_ROWS": 10,
        "device._TILE_SCORES": 50_000,
        "device._STRIP": 4,
        "device._MOST_CANDIDATES": most_candidates,
    }
    for name, value in changes.items():
        monkeypatch.setattr(f"psirag_ops.pairs.{name}", value)
    found = spanning_pairs(vectors, partitions, CountingEngine(8, gpus=1))
    assert all(map(np.array_equal, found, expected))


@pytest.mark.parametrize("dimensions", [1, 7, 384, 4096])
def test_the_margin_covers_float16s_error(dimensions):
    sizes = np.linspace(0.98, 1.02, 300, dtype=np.float32)[:, None]
    alike = unit_rows(np.ones((300, dimensions))) * sizes  # every coordinate is rounded the same way
    for vectors in (alike, make_vectors("cone", 300, dimensions), make_vectors("scattered", 300, dimensions)):
        exact = torch.from_numpy(gather(vectors, np.arange(300)))
        errors = (exact.half() @ exact.half().T).double() - exact.double() @ exact.double().T
        assert errors.abs().max() <= device.margin(dimensions)

"""Facts about cache entries, measured where the engine runs, so that no text or vector reaches the driver."""

from collections.abc import Callable, Sequence
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from psirag_ops.engine.protocol import Engine
from psirag_ops.work.cache import Cache, Keys

_TASK_ROWS = 32_768


def measure(engine: Engine, cache: Cache, keys: Keys, facts: Callable[[pa.Table], pa.Table]) -> pa.Table:
    """`facts` of the rows that `cache` holds for `keys`."""
    stored = cache.get(keys, ["key"])["key"]
    # In stored order, so that each task reads its own stretch of the segments.
    distinct = pc.unique(stored)
    step = max(1, _TASK_ROWS * len(distinct) // max(1, len(stored)))
    tasks = [distinct[start : start + step].to_pylist() for start in range(0, len(distinct), step)]
    measured = engine.map(partial(_measure, cache, facts), tasks)
    return pa.concat_tables([facts(cache.schema.empty_table()), *measured])


def _measure(cache: Cache, facts: Callable[[pa.Table], pa.Table], keys: Sequence[str]) -> pa.Table:
    return pa.concat_tables(map(facts, cache.parts(keys)))


def has_text(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    blank = pc.or_(pc.equal(pc.binary_length(texts), 0), pc.utf8_is_space(texts))
    return pc.fill_null(pc.invert(blank), False)

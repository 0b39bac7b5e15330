"""Removing the versions, runs and cache entries that no kept version needs."""

import json
from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress

import numpy as np

from psirag_ops.arrays import Ints, prefixes
from psirag_ops.errors import DamagedError
from psirag_ops.folder import Folder
from psirag_ops.store.manifest import Status
from psirag_ops.store.publisher import Publisher
from psirag_ops.work.cache import Cache

Uses = Mapping[str, list[tuple[str, str]]]
"""By cache, the tables and columns of a run that hold its keys there. With it, `gc` needs no settings."""

USES = "uses.json"


def uses_of(run: Folder) -> Uses | None:
    with suppress(FileNotFoundError, ValueError):
        return dict(json.loads(run.read(USES)))
    return None


def remove_other_runs(work: Folder, status: Status, *spared: str) -> None:
    runs = work / "runs"
    for name in set(runs.names()) - {*spared, *(manifest.run for manifest in status.versions)}:
        (runs / name).clear()


def keep_only(work: Folder, store: Publisher, versions: Collection[int], slack: float) -> None:
    """And the live version. What was cached since the last good refresh stays: it is unfinished work.

    A cache segment is rewritten only when more of it than `slack` is unused.
    """
    store.retain(versions, erase=not slack)
    if not (status := store.status()):
        return
    remove_other_runs(work, status)
    used: dict[str, list[Ints]] = defaultdict(lambda: [np.empty(0, np.int64)])
    for manifest in status.versions:
        try:
            for name, keys in _used(work / "runs" / manifest.run).items():
                used[name] += keys
        except DamagedError:
            if manifest.version == status.live:
                raise

    # A parsed file's records point to texts, so texts are thinned later and keep what any record names.
    named_by_records: list[Ints] = []
    for name in sorted((work / "cache").names(), key=lambda name: name.startswith("texts-")):
        cache = Cache.found_in(work / "cache" / name)
        wanted = used[name] + (named_by_records if name.startswith("texts-") else [])
        cache.retain(np.concatenate(wanted), before=status.refreshed, slack=slack)
        if "content" in cache.schema.names:
            named_by_records += (prefixes(part.drop_null()) for part in cache.column("content"))


def _used(run: Folder) -> dict[str, list[Ints]]:
    if (uses := uses_of(run)) is None:
        raise DamagedError(f"{run}/{USES}")
    return {
        name: [prefixes(run.read_table(table, [column])[column]) for table, column in columns]
        for name, columns in uses.items()
    }

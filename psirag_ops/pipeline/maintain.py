"""The operator's commands on a published corpus: `gc`, `verify` and `drop`, and storing tuned weights."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from psirag_ops.errors import DamagedError, InputError, PsiragError, RefusedError
from psirag_ops.pipeline import checks
from psirag_ops.pipeline.journal import without_former_names
from psirag_ops.pipeline.publish import TABLES, switch
from psirag_ops.pipeline.retention import keep_only
from psirag_ops.pipeline.run import Run
from psirag_ops.pipeline.start import started
from psirag_ops.settings.load import Settings
from psirag_ops.store.connect import at_home, open_publisher, server_address, work_folder
from psirag_ops.store.journal import ENTRIES, from_file
from psirag_ops.store.manifest import Frozen, Status
from psirag_ops.store.publisher import Publisher
from psirag_ops.work.layout import MARKER, OURS, RESERVE
from psirag_ops.work.repair import salvage_caches


class Collected(Frozen):
    version: int
    removed_versions: list[int]
    freed_bytes: int


class Verified(Frozen):
    version: int
    damaged: list[str]


@contextmanager
def maintaining(settings: Settings) -> Iterator[tuple[Run, Publisher, Status]]:
    """The corpus's store, under the lease."""
    if not (work := work_folder(settings)).exists(MARKER):
        raise PsiragError(f"there is no index in {work}; check --index")
    work.remove(RESERVE)
    with started(settings) as run, run.store() as store:
        if run.foreign or not (status := store.status()):
            raise InputError(f"no version from {work} is live; check --name, or run `psirag index` first")
        yield run, store, status
        run.folder.clear()


def collect_garbage(settings: Settings) -> Collected:
    """Remove all but the live version and the cache entries that it uses, even deleted documents' names."""
    with maintaining(settings) as (run, store, status):
        work, before = run.work, run.work.fs.du(run.work.path)
        (work / "answers").clear()
        if name := status.manifest.changes_file:
            with store.view(status.live) as view:
                entries = from_file(name, view.saved(name)) or ENTRIES.empty_table()
            if (kept := without_former_names(entries)) != entries:
                switch(run, store, status.manifest, status.refreshed, changes_file=kept)
        try:
            keep_only(work, store, (), 0.0)
        except DamagedError:
            salvage_caches(work)
            keep_only(work, store, (), 0.0)
        removed = [manifest.version for manifest in status.versions if manifest.version != status.live]
        freed = max(0, before - work.fs.du(work.path))
        return Collected(version=status.live, removed_versions=removed, freed_bytes=freed)


def verify(settings: Settings) -> Verified:
    """Read every kept version and every cache, and run every check on the whole live version.

    Damaged cache entries are removed, and after any damage the next refresh goes through all its stages.
    """
    with maintaining(settings) as (run, store, status):
        live, damaged = status.manifest, [*run.damage(), *salvage_caches(run.work)]
        damaged += [path for each in status.versions for path in store.verify(each.version, thorough=True)]
        folder = run.work / "runs" / live.run
        damaged += [f"{folder}/{name}.parquet" for name in TABLES if not folder.is_sound(f"{name}.parquet")]
        if not damaged:
            try:
                checks.check_whole(run, live)
                checks.check_stores(run, sum(live.layers), store.counts(live.version))
            except RefusedError as error:
                damaged.append(str(error))
        if damaged:
            switch(run, store, live.model_copy(update={"fingerprint": ""}), status.refreshed)
        return Verified(version=live.version, damaged=damaged)


def store_ranker(settings: Settings, weights: Mapping[str, float] | None) -> None:
    """With the live version, from which later ones inherit them while the encoder stays."""
    with maintaining(settings) as (run, store, status):
        ranker = None if weights is None else dict(weights)
        switch(run, store, status.manifest.model_copy(update={"ranker": ranker}), status.refreshed)


def drop(settings: Settings, *, confirmed: bool = False) -> str:
    """Remove a corpus from its store, and with it the work folder's files if one is named. Says what went."""
    if not settings.index and server_address(settings):
        with open_publisher(settings) as store:
            return _drop(store, f"the corpus {settings.name!r} on the servers", confirmed)
    if not (work := work_folder(settings)).exists(MARKER):
        raise PsiragError(f"there is no index in {work}; check --index")
    with started(at_home(settings)) as run, run.store() as store:
        if run.foreign:
            raise InputError(
                f"{work} did not publish {run.settings.name!r}; name only the folder or only the servers"
            )
        servers = f" and the corpus {run.settings.name!r} on the servers" if run.settings.postgres else ""
        what = _drop(store, f"the index in {work}{servers}", confirmed)
        for name in OURS - {"lease"}:
            (work / name).clear()
    (work / "lease").clear()
    for name in (RESERVE, MARKER):
        work.remove(name)
    return what


def _drop(store: Publisher, what: str, confirmed: bool) -> str:
    status = store.status()
    what += f", with {status.manifest.documents if status else 0:,} documents"
    if not confirmed:
        raise RefusedError(
            f"this removes {what}, and cannot be undone. If that is intended, run again with --yes"
        )
    store.drop()
    return what

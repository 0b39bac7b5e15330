"""The first stage: what SOURCE holds now. Every file is hashed, and only new bytes are parsed."""

from collections.abc import Callable, Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from psirag_ops.errors import InputError, RefusedError
from psirag_ops.folder import Folder
from psirag_ops.pipeline.run import Run
from psirag_ops.read import formats
from psirag_ops.read.carry import Losses, carry_over, remember, report_kept
from psirag_ops.read.fields import common_readers
from psirag_ops.read.listing import File, Listing, list_source
from psirag_ops.read.patterns import ReaderRules
from psirag_ops.read.resolve import SKIPPED, distinct, place_rows, where
from psirag_ops.read.tasks import KEYS, PARSED, ReadTask, hash_files, parse_files
from psirag_ops.settings.read import MB
from psirag_ops.tables import DOCUMENTS, TEXTS
from psirag_ops.work.cache import Cache, lookup

# Rough costs in seconds, to size the tasks.
_OPEN_SECONDS = {True: 3e-5, False: 2e-2}  # by whether the file is local
_HASH_BYTES_PER_SECOND = 500 * MB
_GZIP_RATIO = 3
_WORTH_SHARING = 2.0  # starting worker processes takes about half of this
_LONGEST_TASK = 20.0
_TASKS_PER_WORKER = 4


def records_cache(run: Run) -> Cache:
    """PARSED, by a digest of a file's bytes, its type and the settings that shape its records."""
    return run.cache("records", PARSED, formats.VERSION)


def texts_cache(run: Run) -> Cache:
    return run.cache("texts", TEXTS)


def scan(run: Run) -> None:
    """Write `documents.parquet`, `skipped.parquet` and `files.parquet`.

    Raises RefusedError if SOURCE is missing, and UnavailableError if it cannot be listed.
    """
    listing = _list(run)
    rules = ReaderRules(run.settings.read.readers)

    def path_readers(path: str) -> list[str] | None:
        """A link must not open what its target's folder keeps closed."""
        return common_readers(map(rules.readers, {path, listing.targets.get(path, path)}))

    keys = _map(run, listing, listing.files, parse=False)
    keys = _parse(run, listing, keys, records_cache(run).missing(keys["key"].drop_null()))
    rows, present, report = _resolve(run, keys, path_readers)
    # Only indexed texts outlive `gc`, so a record that was shadowed by another with its id may need its own.
    if lost := texts_cache(run).missing(present["content"]):
        holders = present.filter(pc.is_in(present["content"], pa.array(lost)))["key"]
        keys = _parse(run, listing, keys, holders.unique().to_pylist())
        rows, present, report = _resolve(run, keys, path_readers)

    failed = keys.filter(pc.is_null(keys["key"]))
    unreadable = [problem.path for problem in listing.problems if problem.unreadable]
    losses = Losses(rows.filter(rows["unreadable"]), unreadable + failed["source"].to_pylist())
    present = present.select(DOCUMENTS.names)
    kept = present.slice(0, 0)
    if run.previous and (len(losses.rows) or losses.paths):
        kept = carry_over(run.previous, present, losses, path_readers)
    documents = pa.concat_tables([present, kept]).sort_by("id") if len(kept) else present

    left_out = rows.filter(pc.is_valid(rows["reason"])).select(["source", "place", "reason"]).to_pylist()
    report += [(where(row["source"], row["place"]), row["reason"]) for row in left_out]
    report += [(problem.path, problem.reason) for problem in listing.problems]
    report += [(row["source"], row["error"]) for row in failed.to_pylist()]
    unused = rules.unused([*documents["source"].unique().to_pylist(), *listing.targets.values()])
    report += [(pattern, "is a pattern in read.readers that matches no document") for pattern in unused]

    remember(run.folder, present, kept, losses)
    run.folder.write_table("files.parquet", keys.select(["source", "key"]).drop_null())
    run.folder.write_table("skipped.parquet", _skipped(report, report_kept(kept)))
    run.folder.write_table("documents.parquet", documents.select(DOCUMENTS.names).cast(DOCUMENTS))


def _list(run: Run) -> Listing:
    if not run.settings.source:
        raise InputError("no SOURCE was given; name a file, a folder or a URL")
    source = Folder.at(run.settings.source)
    try:
        return list_source(source, run.settings.read, run.work)
    except (FileNotFoundError, NotADirectoryError):
        if run.confirmed:
            return Listing(source)
        name = f"SOURCE {source}" if source.local else "SOURCE"  # a URL may hold a password
        raise RefusedError(
            f"{name} does not exist; check the path, or confirm with --yes that the corpus is now empty"
        ) from None


def _parse(run: Run, listing: Listing, keys: pa.Table, wanted: list[str]) -> pa.Table:
    """Fill the caches from one file for each `wanted` key, and return `keys` as those files were then."""
    while wanted:
        rows = pc.index_in(pa.array(wanted), keys["key"]).to_pylist()
        parsed = _map(run, listing, [listing.files[row] for row in rows], parse=True)
        keys = lookup(pa.concat_tables([parsed, keys]), "source", keys["source"])
        # If a file changed since it was hashed, its copies are still to be parsed.
        wanted = list((set(wanted) - set(parsed["key"].to_pylist())) & set(keys["key"].to_pylist()))
    return keys


def _resolve(
    run: Run, keys: pa.Table, path_readers: Callable[[str], list[str] | None]
) -> tuple[pa.Table, pa.Table, list[tuple[str, str]]]:
    """Every row of every file, the documents among them, and the report of repeated ids."""
    files = keys.filter(pc.is_valid(keys["key"]))
    settings, kind = run.settings.read, DOCUMENTS.field("readers").type
    readers = map(path_readers, files["source"].to_pylist()) if settings.readers else [None] * len(files)
    files = files.append_column("readers", pa.array(readers, kind))
    rows = place_rows(files, records_cache(run).get(files["key"]), ids_per_file=settings.ids_per_file)
    return rows, *distinct(rows.filter(pc.is_null(rows["reason"])))


def _map(run: Run, listing: Listing, files: Sequence[File], *, parse: bool) -> pa.Table:
    """The KEYS of `files`, in order."""
    opening = _OPEN_SECONDS[listing.root.local]
    if parse:
        costs = [3 * opening + _unpacked_size(file) / (file.format.speed * MB) for file in files]
    else:
        costs = [opening + file.size / _HASH_BYTES_PER_SECOND for file in files]
    engine = run.engine.for_work(sum(costs))
    shares = list(_shares(costs, engine.workers))
    common = run.settings.read, records_cache(run), texts_cache(run)
    tasks = [ReadTask(listing.root, [files[number] for number in share], *common) for share in shares]
    steps = [round(100 * sum(costs[number] for number in share)) for share in shares]
    results = [KEYS.empty_table()]
    with run.progress.bar("read" if parse else "scan", sum(steps)) as advance:
        finished = engine.map(parse_files if parse else hash_files, tasks, holds_gil=parse)
        for result, step in zip(finished, steps, strict=True):
            results.append(result)
            advance(step)
    return lookup(pa.concat_tables(results), "source", [file.path for file in files])


def _unpacked_size(file: File) -> int:
    return file.size * _GZIP_RATIO if formats.is_gzipped(file.path) else file.size


def _shares(costs: Sequence[float], workers: int) -> Iterator[list[int]]:
    """Files by number, in shares of like cost, the costliest first so that none runs alone at the end."""
    total = sum(costs)
    target = min(total / workers / _TASKS_PER_WORKER, _LONGEST_TASK) if total > _WORTH_SHARING else 2 * total
    share, cost = list[int](), 0.0
    for number in sorted(range(len(costs)), key=costs.__getitem__, reverse=True):
        share.append(number)
        if (cost := cost + costs[number]) >= target:
            yield share
            share, cost = [], 0.0
    if share:
        yield share


def _skipped(report: list[tuple[str, str]], kept: list[tuple[str, str]]) -> pa.Table:
    """What was kept of a file is said on its own line of the report, if it has one."""
    notes = dict(kept)
    lines = [(source, f"{why}; {notes.pop(source)}" if source in notes else why) for source, why in report]
    lines += [(source, f"cannot be read in full; {note}") for source, note in notes.items()]
    return pa.Table.from_pylist([{"source": s, "reason": r} for s, r in lines], SKIPPED).sort_by("source")

"""A source that is a file or a folder. Every file is hashed, and only new bytes are parsed.

An object in object storage is hashed once: while its ETag or version stays, it is not downloaded again.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from psirag_ops.read import formats
from psirag_ops.read.fields import common_readers
from psirag_ops.read.listing import File, Listing, Problem
from psirag_ops.read.source import FILES, Contents, Source
from psirag_ops.read.tasks import KEYS, ReadTask, hash_files, parse_files
from psirag_ops.settings.read import MB
from psirag_ops.work.cache import lookup

# Rough costs in seconds, to size the tasks.
_OPEN_SECONDS = {True: 3e-5, False: 2e-2}  # by whether the file is local
_HASH_BYTES_PER_SECOND = 500 * MB
_GZIP_RATIO = 3
_WORTH_SHARING = 2.0  # starting worker processes takes about half of this
_LONGEST_TASK = 20.0
_TASKS_PER_WORKER = 4


def read_files(
    source: Source, listing: Listing, readers: Callable[[str], list[str] | None], hashes: Mapping[str, str]
) -> Contents:
    """`hashes` is the last scan's `Contents.hashes`."""
    prefix = source.prefix
    targets = {prefix + link: prefix + target for link, target in listing.targets.items()}

    def file_readers(path: str) -> list[str] | None:
        """A link must not open what its target's folder keeps closed."""
        return common_readers([readers(path), readers(targets[path])]) if path in targets else readers(path)

    def resolve(keys: pa.Table) -> Contents:
        files = keys.select(FILES.names).drop_null()
        return source.contents(files, source.records.get(files["key"]), file_readers)

    files = [file._replace(sha=hashes.get(file.version)) if file.version else file for file in listing.files]
    keys = _map(source, listing, files, parse=False)
    keys = _parse(source, listing, keys, source.records.missing(keys["key"].drop_null()))
    contents = resolve(keys)
    # Only indexed texts outlive `gc`, so a record that was shadowed by another with its id may need its own.
    if lost := source.texts.missing(contents.documents["content"]):
        holders = contents.documents.filter(pc.is_in(contents.documents["content"], pa.array(lost)))["key"]
        keys = _parse(source, listing, keys, holders.unique().to_pylist())
        contents = resolve(keys)

    failed = keys.filter(pc.is_null(keys["key"])).to_pylist()
    problems = [*listing.problems, *(Problem(row["source"], row["error"], unreadable=True) for row in failed)]
    shas = zip(listing.files, keys["sha"].to_pylist(), strict=True)
    return replace(
        contents,
        problems=contents.problems + [problem._replace(path=prefix + problem.path) for problem in problems],
        targets=targets,
        hashes={file.version: sha for file, sha in shas if file.version and sha},
    )


def _parse(source: Source, listing: Listing, keys: pa.Table, wanted: list[str]) -> pa.Table:
    """Fill the caches from one file for each `wanted` key, and return `keys` as those files were then."""
    while wanted:
        rows = pc.index_in(pa.array(wanted), keys["key"]).to_pylist()
        parsed = _map(source, listing, [listing.files[row] for row in rows], parse=True)
        keys = lookup(pa.concat_tables([parsed, keys]), "source", keys["source"])
        # If a file changed since it was hashed, its copies are still to be parsed.
        wanted = list((set(wanted) - set(parsed["key"].to_pylist())) & set(keys["key"].to_pylist()))
    return keys


def _map(source: Source, listing: Listing, files: Sequence[File], *, parse: bool) -> pa.Table:
    """The KEYS of `files`, in order."""
    opening = _OPEN_SECONDS[listing.root.local]
    if parse:
        costs = [3 * opening + _unpacked_size(file) / (file.format.speed * MB) for file in files]
    else:
        costs = [1e-6 if file.sha else opening + file.size / _HASH_BYTES_PER_SECOND for file in files]
    engine = source.engine.for_work(sum(costs))
    shares = list(_shares(costs, engine.workers))
    common = source.settings, source.records, source.texts
    tasks = [ReadTask(listing.root, [files[number] for number in share], *common) for share in shares]
    steps = [round(100 * sum(costs[number] for number in share)) for share in shares]
    results = [KEYS.empty_table()]
    with source.progress.bar("read" if parse else "scan", sum(steps)) as advance:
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

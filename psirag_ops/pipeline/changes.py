"""How a run's corpus and settings differ from the live version's."""

import hashlib

import pyarrow as pa
import pyarrow.compute as pc

from psirag_ops.arrays import Ints, count_in, rows_of
from psirag_ops.keys import digest
from psirag_ops.pipeline.abstracts import writer_identity
from psirag_ops.pipeline.access import hold_back
from psirag_ops.pipeline.custom_checks import suites_digest
from psirag_ops.pipeline.definition import bound_by, define, pattern_tables
from psirag_ops.pipeline.rows import ROW_VERSIONS
from psirag_ops.pipeline.run import Run
from psirag_ops.read.patterns import ReaderRules
from psirag_ops.read.resolve import SKIPPED
from psirag_ops.store.manifest import Changes, Definition, Frozen
from psirag_ops.store.rows import document_keys


class Difference(Frozen):
    settings_hash: str
    fingerprint: str
    definition: Definition
    documents: int
    changes: Changes
    new: int
    """Added documents whose text was not in the index under another id."""
    opened: tuple[str, ...]
    """Documents that gain readers if the run is confirmed, and otherwise keep their last ones."""
    unmatched: tuple[str, ...]
    """Readers patterns that match no document, and that nobody has confirmed."""


def compare(run: Run) -> Difference:
    """Also holds back the readers that await confirmation, in the run's documents and its report."""
    now, before = run.table("documents"), run.before
    guarded, held = hold_back(run, now, keys := document_keys(now))
    report = []
    if len(held) and not run.confirmed:
        run.folder.write_table("documents.parquet", now := guarded)
        keys, report = document_keys(now), [(row["id"], _held(**row)) for row in held.to_pylist()]

    paths, targets = now["source"].unique().to_pylist(), run.folder.read_optional_table("targets.parquet")
    unused = ReaderRules(run.settings.reader_patterns).unused(
        paths + (targets[0].to_pylist() if targets else [])
    )
    if report := report + [(pattern, "is a readers pattern that matches no document") for pattern in unused]:
        lines = pa.table(list(zip(*report, strict=True)), schema=SKIPPED)
        run.folder.write_table("skipped.parquet", pa.concat_tables([lines, run.table("skipped")]))
    stored = run.live.definition if run.live else None
    accepted = [each for each in unused if run.confirmed or (stored and each in stored.unmatched)]
    definition = define(run.settings, run.encoder.model, unmatched=accepted)

    added = now.filter(pc.invert(pc.is_in(now["id"], before["id"])))
    kept, same = len(now) - len(added), int((rows_of(keys, run.before_keys) >= 0).sum())
    return Difference(
        settings_hash=(shaping := settings_hash(run)),
        fingerprint=keys_digest(shaping + suites_digest(run), keys),
        definition=definition if run.confirmed else bound_by(definition, pattern_tables(stored)),
        documents=len(now),
        changes=Changes(added=len(added), changed=kept - same, deleted=len(before) - kept),
        new=len(added) - count_in(added["content"], before["content"]),
        opened=held["id"].to_pylist(),
        unmatched=[each for each in unused if each not in accepted],
    )


def settings_hash(run: Run) -> str:
    """A digest of every setting that shapes the index."""
    shape = run.settings.model_dump_json(include={"builder", "partition_by", "tree"})
    writer = writer_identity(run.settings.llm)
    return digest(ROW_VERSIONS, run.encoder.model_dump_json(), run.chunks.folder.name, shape, writer)


def keys_digest(prefix: str, *keys: Ints) -> str:
    return digest(prefix, *(hashlib.sha256(part.tobytes()).hexdigest() for part in keys))


def _held(id: str, readers: list[str], wanted: list[str] | None) -> str:
    gained = "everyone" if wanted is None else ", ".join(sorted({*wanted} - {*readers}))
    return (
        f"opening it to {gained} awaits confirmation, so it is indexed for {', '.join(readers) or 'nobody'}; "
        "mend its path, pattern or `readers`, or confirm with --yes"
    )

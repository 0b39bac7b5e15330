"""Refusals that keep a bad version from being published. The user's confirmation lifts them."""

import os
from collections.abc import Iterator
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from psirag_ops.abstract.writer import EXTRACTIVE
from psirag_ops.arrays import count_in
from psirag_ops.errors import InputError, RefusedError
from psirag_ops.folder import Folder
from psirag_ops.llm.errors import RejectedError
from psirag_ops.pipeline.abstracts import abstract_cache
from psirag_ops.pipeline.changes import Difference
from psirag_ops.pipeline.retention import uses_of
from psirag_ops.pipeline.run import Run
from psirag_ops.settings.stored import flattened
from psirag_ops.store.manifest import Definition, Manifest
from psirag_ops.store.publisher import Publisher

_EXAMPLES = 3


def rolled_back(work: Folder) -> Folder:
    """Holds a file named by the fingerprint of each version rolled back since the last publish."""
    return work / "rolled-back"


def gate_failure(run: Run, difference: Difference) -> str | None:
    """Every reason why this corpus should not replace the live one, since confirming one confirms all."""
    if run.confirmed:
        return None
    reasons = [*_of_definition(run, difference), *_of_sources(run)]
    if difference.unmatched and difference.new:
        reasons.append(
            f"the readers pattern {difference.unmatched[0]!r} matches no document, and this run adds "
            f"{difference.new:,} that it may have been meant for; check its spelling"
        )
    marks, live = rolled_back(run.work), run.live
    # An empty mark is for a version of format 1, whose fingerprint cannot be compared with today's.
    unknown = any(dict(difference.changes).values()) and not all(map(marks.read, marks.names()))
    if unknown or (
        marks.exists(difference.fingerprint) and not (live and live.fingerprint == difference.fingerprint)
    ):
        reasons.append("the source and settings are those of a version that was rolled back; mend the source")
    return _refusal(". Also, ".join(reasons), difference) if reasons else None


def check_canaries(run: Run, store: Publisher, live: int, staged: int, difference: Difference) -> None:
    """Compare the staged version's recall with the live one's, in the store that users query."""
    settings = run.settings.refresh
    if settings.canaries is None or run.confirmed:
        return
    from psirag_ops.evaluate.dataset import load_dataset
    from psirag_ops.evaluate.retrieval import score_retrieval

    dataset, recalls, failures = load_dataset(settings.canaries), [], []
    if run.encoder.url:
        from psirag_ops.embed.remote import indexing_with

        indexing_with[run.encoder.revision] = run.settings.embed
    for version in (live, staged):
        try:
            with store.view(version) as view:
                recalls.append(score_retrieval(view, dataset, run.settings.search, timed=False).recall[5])
        except (InputError, RejectedError) as error:  # it lacks the gold documents, or its encoder is gone
            recalls.append(0.0)
            failures.append(error)
    if len(failures) == len(recalls):
        raise failures[0]
    before, after = recalls
    if before - after > settings.canary_drop:
        reason = f"Recall@5 on the canary queries would drop from {before:.3f} to {after:.3f}"
        raise RefusedError(_refusal(reason, difference))


def _refusal(reason: str, difference: Difference) -> str:
    opened = difference.opened
    also = (
        f", which would also give new readers to {len(opened):,} documents, such as {opened[0]!r}"
        if opened
        else ""
    )
    return f"{reason}. If that is intended, run again with --yes{also}"


def _of_sources(run: Run) -> Iterator[str]:
    """Each source on its own, so that one empty mount among several deletes nothing."""
    now, settings = run.table("documents", "id", "source", "content"), run.settings
    stored = run.live.definition.settings if run.live and run.live.definition else {}
    names = sorted({*settings.sources, *stored.get("sources", ())})

    def part(documents: pa.Table, name: str) -> pa.Table:
        if not names:
            return documents
        first = pc.list_element(pc.split_pattern(documents["source"], "/", max_splits=1), 0)
        return documents.filter(
            pc.equal(first, name) if name else pc.invert(pc.is_in(first, pa.array(names)))
        )

    for name in ["", *names]:
        label, before = f"the source {name}".strip(), part(run.before, name)
        deleted = before.filter(pc.invert(pc.is_in(before["id"], now["id"])))
        lost = len(deleted) - count_in(deleted["content"], now["content"])
        confirmed_empty = not len(before) and (name in stored.get("sources", ()) if name else run.live)
        named = name in settings.sources if name else settings.source
        if named and not (confirmed_empty or len(part(now, name))):
            skipped = part(run.table("skipped"), name)
            why = "".join(f"; {row['source']}: {row['reason']}" for row in skipped[:_EXAMPLES].to_pylist())
            more = f"; and {len(skipped) - _EXAMPLES:,} more" if len(skipped) > _EXAMPLES else ""
            yield f"{label} is empty: it has no readable document{why}{more}"
        elif 2 * lost > len(before):
            yield f"{label} has lost {lost:,} of its {len(before):,} documents, more than half"


def _of_definition(run: Run, difference: Difference) -> Iterator[str]:
    if not (live := run.live):
        return
    if run.foreign:
        yield (
            f"another work folder published the corpus {run.settings.name!r} on these servers, and this "
            f"run would take it over and delete {difference.changes.deleted:,} of its {live.documents:,} "
            "documents; give this corpus another --name"
        )
    if live.writer != EXTRACTIVE and not run.settings.llm.model:
        yield f"extracts would replace the abstracts that {live.writer} wrote; give --llm-url and --llm-model"
    if live.definition:
        for name in _lacking_secrets(live.definition, difference.definition):
            variable = f"PSIRAG_{name.replace('.', '_').upper()}"
            hint = "" if name.startswith("sources.") else f", as {variable}"
            yield f"the setting {name} had a secret, which an index never stores; give it again{hint}"
    elif not run.settings.whole and (sign := _sign_of_other_settings(run, live)):
        yield f"this index does not remember its settings yet, and {sign}; give its --config once"


def _lacking_secrets(before: Definition, now: Definition) -> Iterator[str]:
    """Those that were given last time for an address that is still in use."""
    old, new = flattened(before.settings), flattened(now.settings)
    for name in sorted({*before.secrets} - {*now.secrets}):
        address = name if name in old else f"{name.rpartition('.')[0]}.url"
        if address in new and new[address] == old.get(address):
            yield name


def _sign_of_other_settings(run: Run, live: Manifest) -> str | None:
    """Format 1 stored no definition, but what it left shows whether it was built with one."""
    by_pattern = run.before.filter(pc.and_not(pc.is_valid(run.before["readers"]), run.before["own"]))
    if len(by_pattern) and not run.settings.reader_patterns:
        return "it was built with readers patterns"
    folder = run.work / "runs" / live.run
    files, skipped = (
        folder.read_optional_table(f"{name}.parquet", ["source"]) for name in ("files", "skipped")
    )
    caches = {run.chunks.folder.name}
    if run.settings.llm.model:
        caches.add(abstract_cache(run).folder.name)
    if files is None or skipped is None or not caches <= (uses_of(folder) or {}).keys():
        return "it may have been built with other settings than these"
    source, known = Folder.at(run.settings.source or ""), {*files[0].to_pylist(), *skipped[0].to_pylist()}
    for path in sorted({*run.table("documents", "source")[0].unique().to_pylist()} - known):
        with suppress(OSError, NotImplementedError):
            name = source.child(path)
            written = os.path.getmtime(name) if source.local else source.fs.modified(name).timestamp()  # noqa: PTH204
            if written < live.created.timestamp():
                return f"it left out {path}, which was there already"
    return None

"""Running the definition's own suites on a run's documents and chunks."""

from collections.abc import Collection
from functools import partial

import orjson
import pyarrow as pa

from psirag_ops.checks.custom import DATA_DOCS, read_suite, validate_own
from psirag_ops.errors import RefusedError
from psirag_ops.keys import digest
from psirag_ops.pipeline.run import Run
from psirag_ops.work.cache import lookup

_WARNINGS = "warnings.json"


def suites_digest(run: Run) -> str:
    """Empty without suites. A run with other suites than the live version's checks the corpus again."""
    files = [f"{kind} {read_suite(path)!r}" for kind, paths in run.settings.checks for path in paths]
    return digest(*files) if files else ""


def check_own(run: Run) -> None:
    """Raises `RefusedError` if a critical expectation fails, and notes the others for the report."""
    rows = {"documents": partial(_documents, run), "chunks": partial(_chunks, run)}
    if not (suites := {kind: (paths, rows[kind]) for kind, paths in run.settings.checks if paths}):
        return
    failures = validate_own(suites, folder := run.folder / "checks")
    folder.write(_WARNINGS, orjson.dumps([each.message for each in failures if not each.blocks]))
    if blocking := [f"  {each.message}" for each in failures if each.blocks]:
        closing = f"The values are in {folder}/{DATA_DOCS}/index.html. Correct the source, or the suite"
        raise RefusedError(
            "\n".join(["your own checks failed, so nothing was published:", *blocking, closing])
        )


def warnings(run: Run) -> list[str]:
    folder = run.folder / "checks"
    return list(orjson.loads(folder.read(_WARNINGS))) if folder.exists(_WARNINGS) else []


def _documents(run: Run, wanted: Collection[str]) -> pa.Table:
    """Text and metadata are read only as far as they are `wanted`."""
    documents = run.table("documents")
    columns = {name: documents[name] for name in ("id", "title", "source", "readers")}
    if "text" in wanted:
        texts = run.texts.get(documents["content"], ["key", "text"])
        columns["text"] = lookup(texts, "key", documents["content"])["text"]
    if fields := set(wanted) - columns.keys():
        stored = (orjson.loads(each.as_py()) for each in documents["metadata"])
        metadata = [{name: own[name] for name in fields & own.keys()} for own in stored]
        for name in sorted(set().union(*metadata)):
            values = [own.get(name) for own in metadata]
            try:
                columns[name] = pa.array(values)
            except (pa.ArrowException, OverflowError):  # of several types
                columns[name] = pa.array([None if value is None else str(value) for value in values])
    return pa.table(columns)


def _chunks(run: Run, wanted: Collection[str]) -> pa.Table:
    """A row for each place of a chunk. Its `id` is its document's, since that is what can be corrected."""
    places = run.table("places")
    leaves = lookup(run.table("leaves"), "id", places["id"])
    own = {name: places[name] for name in ("start", "end", "section", "page")} | {"tokens": leaves["tokens"]}
    if "text" in wanted:
        own["text"] = run.leaf_texts(leaves)
    documents = _documents(run, set(wanted) - own.keys()).take(places["document"])
    return pa.table({name: documents[name] for name in documents.column_names} | own)

"""The operator's questions: `changes` says what a version changed, and `show` what became of a document."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from psirag_ops.cli.options import Groups, Json, Mode, Place
from psirag_ops.cli.output import one_line, out, plain, print_json
from psirag_ops.errors import InputError

if TYPE_CHECKING:
    from psirag_ops.search.document import Document
    from psirag_ops.search.history import Changes
    from psirag_ops.store.manifest import Manifest

LISTED = 20
_HEADINGS = {"readers": "Given other readers"}


def changes(
    place: Place,
    version: Annotated[
        int | None, Option(metavar="N", help="A kept version; the live one by default.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Name the documents that a version added, changed, moved, deleted, skipped or gave other readers."""
    from psirag_ops.search.history import Changes, entries_of
    from psirag_ops.store.scope import OPERATOR

    with place.open() as opened, opened.store.view(OPERATOR) as view:
        kept = {each.version: each for each in opened.status().versions}
        if not (manifest := view.manifest if version is None else kept.get(version)):
            raise InputError(f"version {version} is not kept; choose from {', '.join(map(str, kept))}")
        found = Changes.of(entries_of(view, manifest, OPERATOR), None if as_json else LISTED)
    if as_json:
        print_json({"version": manifest.version, "rolled_back": manifest.rolled_back, **vars(found)})
        return
    undone = f", which rolled back version {manifest.rolled_back}" if manifest.rolled_back else ""
    out.print(f"Version {manifest.version} of {manifest.created:%Y-%m-%d %H:%M} UTC{undone}")
    if not any(found.totals.values()):
        out.print(
            "It has no list of changes." if any(dict(manifest.changes).values()) else "No document changed."
        )
    print_changes(found)


def print_changes(found: "Changes") -> None:
    for kind, total in found.totals.items():
        if total:
            out.print(plain(f"{_HEADINGS.get(kind, kind.capitalize())}: {total:,}", "bold"))
        for entry in getattr(found, kind)[:LISTED]:
            why = entry.reason or (entry.was and f"was {entry.was}")
            out.print(plain(f"  {entry.id}") + plain(f"  {why}" if why else "", "dim"), soft_wrap=True)
        if total > LISTED:
            out.print(plain(f"  and {total - LISTED:,} more; --json lists them all", "dim"))


def show(
    place: Place,
    document: Annotated[str, Argument(help="A document's id, or a file's path below the source.")],
    query: Annotated[
        str | None, Option("--query", "-q", metavar="TEXT", help="Also rank it for this.")
    ] = None,
    mode: Mode = None,
    groups: Groups = None,
    as_json: Json = False,
) -> None:
    """Say whether a document is indexed and why, with its readers, metadata and chunks.

    It reads as the operator, who sees everything, unless --as names groups.
    """
    from psirag_ops.search.document import document as look_up
    from psirag_ops.store.scope import OPERATOR, Scope

    with place.open() as opened:
        scope = Scope.of(groups) if groups else OPERATOR
        found = look_up(opened.store, scope, document, query, opened.settings.search.changed(mode=mode))
        if (
            not groups
            and found.state in ("unknown", "deleted")
            and _is_excluded(document, opened.status().manifest)
        ):
            reason = "is left out by `include` or `exclude`, or has a name that starts with a dot"
            found = replace(found, state="excluded", reason=reason)
    if as_json:
        print_json(vars(found))
    else:
        _print_document(found, query, operator=not groups)


def _is_excluded(path: str, manifest: "Manifest") -> bool:
    from psirag_ops.read.patterns import is_excluded
    from psirag_ops.settings.load import validated

    stored = manifest.definition.settings if manifest.definition else {}
    return is_excluded(path, validated({key: stored.get(key) for key in ("source", "sources", "read")}))


def _print_document(found: "Document", query: str | None, *, operator: bool) -> None:
    from psirag_ops.search.document import DEPTH

    lines = [f"Title: {found.title}"] * bool(found.title)
    if found.chunks and found.source != found.id:
        lines.append(f"File: {found.source}")
    if found.chunks and operator:
        needs = (
            f"{', '.join(found.readers)}; a search needs one of them as --as" if found.readers else "nobody"
        )
        lines.append(f"Readers: {'everyone' if found.readers is None else needs}")
    lines += [f"{name}: {one_line(str(value), (), 200)}" for name, value in found.metadata.items()]
    if found.chunks:
        lines.append(f"Chunks: {len(found.chunks):,}")
    for chunk in found.chunks[:LISTED]:
        where = " ".join(
            filter(None, [f"{chunk.start}-{chunk.end}", f"page {chunk.page}" if chunk.page else ""])
        )
        lines.append(f"  {chunk.id[:8]}  {where}  {one_line(chunk.text, [found.title], 70)}")
    if query and found.chunks:
        lines.append(f"Rank for the query: {found.rank or f'not among the first {DEPTH}'}")
        for rank, hit in enumerate(found.outranked_by, 1):
            lines.append(f"  {rank}. {hit.document_id or 'an abstract'}  {hit.score:.2f}  {hit.via}")
    out.print(plain(f"{found.state}: ", "bold") + plain(f"{found.id} {found.reason}"), soft_wrap=True)
    if lines:
        out.print(plain("\n".join(lines)), soft_wrap=True)

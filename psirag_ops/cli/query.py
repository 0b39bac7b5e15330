"""The commands that read an index: `search`, `status` and `export`."""

import sys
import textwrap
from datetime import UTC, datetime
from typing import Annotated

import orjson
from typer import Argument, Option

from psirag_ops.cli.options import Groups, Json, Mode, Place, Where
from psirag_ops.cli.output import one_line, out, plain, print_json, table

_SNIPPET = 320


def search(
    place: Place,
    query: Annotated[str, Argument(help="A question, or keywords.")],
    k: Annotated[int, Option("-k", help="How many hits.")] = 5,
    mode: Mode = None,
    where: Where = None,
    groups: Groups = None,
    as_json: Json = False,
) -> None:
    """Find the passages that answer a question, across documents."""
    with place.open() as opened:
        hits = opened.search(query, k, mode=mode, where=where, groups=groups or ())
    if as_json:
        print_json(hits.to_json())
        return
    for rank, hit in enumerate(hits, 1):
        steps = [hit.title, *hit.section.split(" > "), f"page {hit.page}" if hit.page else ""]
        within = " > ".join(step for step in dict.fromkeys(steps) if step not in ("", hit.document_id))
        heading = plain(f"{rank}. {hit.document_id or f'abstract, layer {hit.layer}'}", "bold")
        out.print(heading + plain(f"  {within}  {hit.score:.2f}", "dim"))
        copies = ", ".join(dict.fromkeys(place.document_id for place in hit.places))
        also = copies and f"also in {copies}{', and more' if hit.more_places else ''}"
        for line, style in (one_line(hit.text, steps, _SNIPPET), ""), (hit.via, "cyan"), (also, "dim"):
            if line:
                wrapped = textwrap.fill(
                    line, min(out.width, 110), initial_indent="   ", subsequent_indent="   "
                )
                out.print(plain(wrapped, style))
    if not hits:
        out.print("No hits.")


def status(place: Place, as_json: Json = False) -> None:
    """Show the live version, its age, and what each kept version changed."""
    with place.open() as opened:
        found = opened.status()
    live, age = found.manifest, datetime.now(UTC) - found.refreshed
    totals = {"documents": live.documents, "chunks": live.chunks, "abstracts": live.abstracts}
    if as_json:
        now = {"version": live.version, **totals, "age_seconds": round(age.total_seconds(), 1)}
        print_json(now | found.model_dump(mode="json"))
        return
    lines = [
        f"Version {live.version}: {', '.join(f'{count:,} {what}' for what, count in totals.items())}",
        f"Last good refresh: {found.refreshed:%Y-%m-%d %H:%M:%S} UTC, {str(age).partition('.')[0]} ago",
        f"Encoder: {live.encoder.model}; abstracts: {live.writer}; builder: {live.builder}",
    ]
    out.print(plain("\n".join(lines) + "\n"), soft_wrap=True)
    rows = []
    for each in found.versions:
        usage, changes = each.usage, each.changes
        counts = (
            each.documents,
            usage.embedded,
            usage.abstracted,
            usage.prompt_tokens + usage.completion_tokens,
        )
        rows.append(
            [
                f"{each.version}{' (live)' if each is live else ''}",
                f"{each.created:%m-%d %H:%M}" + (f", undid {each.rolled_back}" if each.rolled_back else ""),
                f"+{changes.added:,} ~{changes.changed:,} -{changes.deleted:,}",
                *(f"{count:,}" for count in counts),
            ]
        )
    out.print(
        table(["version", "created", "changes", "documents", "embedded", "written", "tokens"], rows, left=3)
    )


def export(place: Place) -> None:
    """Dump the live version as JSON Lines, restricted documents included.

    One line a node; a chunk that stands in several places has a line for each, under one id.
    """
    from psirag_ops.store.scope import OPERATOR

    with place.open() as opened, opened.store.view(OPERATOR) as view:
        for node in view.scan():
            shared = {"id": node.id, "layer": node.layer, "children": node.children}
            lines = [shared | {"text": node.passage(each), **vars(each)} for each in node.occurrences] or [
                shared
                | {"text": node.text, "document_id": None, "keywords": node.keywords, "writer": node.writer}
            ]
            sys.stdout.buffer.writelines(
                orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE) for line in lines
            )

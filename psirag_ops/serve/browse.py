"""The tree a page at a time. Everything beneath a visible node is visible, so only the top needs care."""

import re
from dataclasses import dataclass

from psirag_ops.search.outline import topics, tops
from psirag_ops.store.nodes import Node, Occurrence
from psirag_ops.store.protocol import View

_EXCERPT = 200
_HEADING = re.compile(r"\A#+ .*\n")  # the label says it already
_MOST_OCCURRENCES = 100


@dataclass(frozen=True)
class Brief:
    id: str
    layer: int
    size: int
    """Distinct chunks beneath it; 1 for a chunk."""
    label: str
    keywords: tuple[str, ...]
    excerpt: str


@dataclass(frozen=True)
class Page:
    version: int
    total: int
    nodes: list[Brief]


@dataclass(frozen=True)
class Details:
    version: int
    path: list[Brief]
    """From the highest ancestor that the caller may see down to the node itself."""
    text: str
    """An abstract's summary, or a chunk's passage."""
    writer: str | None
    occurrences: tuple[Occurrence, ...]
    """The first places where a chunk stands."""
    occurrences_total: int


def page(view: View, parent: str | None, offset: int, limit: int) -> Page | None:
    """A node's children, or the highest nodes in scope. None if `parent` is unknown or out of scope."""
    if parent is None:
        highest = tops(view)
        total, refs = len(highest), highest[offset : offset + limit].tolist()
    elif node := _find(view, parent):
        ids = node.children[offset : offset + limit]
        known = view.refs(ids)
        total, refs = len(node.children), [known[child] for child in ids if child in known]
    else:
        return None
    return Page(view.manifest.version, total, [_brief(node) for node in view.nodes(refs).values()])


def topic_page(view: View, offset: int, limit: int) -> Page:
    found = topics(view)
    return Page(view.manifest.version, len(found), list(map(_brief, found[offset : offset + limit])))


def details(view: View, node_id: str) -> Details | None:
    """None if the node is unknown or out of scope. Of several parents, the path takes the first."""
    if not (node := _find(view, node_id)):
        return None
    refs = [node.ref]
    while (parents := view.parents(refs[:1]).get(refs[0])) is not None:
        refs.insert(0, int(parents.min()))
    return Details(
        version=view.manifest.version,
        path=[_brief(step) for step in view.nodes(refs).values()],
        text=_text(node),
        writer=node.writer,
        occurrences=node.occurrences[:_MOST_OCCURRENCES],
        occurrences_total=len(node.occurrences),
    )


def _find(view: View, node_id: str) -> Node | None:
    return next(iter(view.nodes(list(view.refs([node_id]).values())).values()), None)


def _text(node: Node) -> str:
    return node.text if node.layer else node.passage(node.occurrences[0])


def _shortened(label: str) -> str:
    return label if len(label) <= _EXCERPT else f"{label[: _EXCERPT - 1]}…"


def _brief(node: Node) -> Brief:
    excerpt = " ".join(_HEADING.sub("", _text(node))[:_EXCERPT].split())
    if node.layer:
        label = node.keywords[0] if node.keywords else excerpt
    else:
        place = node.occurrences[0]
        label = place.title or place.document_id
        if place.start:  # a later part of a document is told from the others by what is its own
            section = place.section.rpartition(" > ")[2]
            own = [section if section != label else "", f"page {place.page}" if place.page else ""]
            label = ", ".join(filter(None, own)) or f"…{excerpt[:60].rsplit(' ', 1)[0]}…"
    return Brief(node.id, node.layer, node.size, _shortened(label), node.keywords, excerpt)

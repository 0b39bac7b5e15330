"""`psirag tree`: the outline, one node's details, or the tree's statistics."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from rich.text import Text
from rich.tree import Tree
from typer import Option

from psirag_ops.cli import options
from psirag_ops.cli.output import one_line, out, plain, print_json, table

if TYPE_CHECKING:
    from psirag_ops.search.outline import Outline
    from psirag_ops.store.nodes import Node
    from psirag_ops.store.protocol import View

_LABEL_CHARACTERS = 300  # more than any terminal shows
_LAYER_STYLES = ("", "green", "cyan", "bold blue", "bold magenta")
_MAX_OCCURRENCES = 20


def tree(
    place: options.Place,
    node: Annotated[
        str | None, Option("--node", metavar="ID", help="Show this node. The start of its id is enough.")
    ] = None,
    stats: Annotated[bool, Option("--stats", help="Show each layer's statistics.")] = False,
    depth: Annotated[int, Option(min=0, max=64, help="Levels to show below each topic.")] = 1,
    width: Annotated[int, Option(min=1, help="The most children to show of each node.")] = 3,
    groups: options.Groups = None,
    as_json: options.Json = False,
) -> None:
    """Show the tree's outline with keywords, one node, or statistics."""
    with (
        place.open() as opened,
        opened.view(groups or ()) as view,
    ):
        if node is not None:
            _show_node(view, node, depth, width, as_json)
        elif stats:
            _show_statistics(view, as_json)
        else:
            _show_outline(view, depth, width, as_json)


def _show_outline(view: "View", depth: int, width: int, as_json: bool) -> None:
    from psirag_ops.search.outline import MOST_TOPICS, layers, outline, topics

    top = outline(view, [node.ref for node in topics(view)], depth, width, MOST_TOPICS)
    counts = {layer: len(refs) for layer, refs in layers(view).items()}
    if as_json:
        per_layer = [counts.get(layer, 0) for layer in range(max(counts, default=-1) + 1)]
        print_json({"version": view.manifest.version, "layers": per_layer, "outline": top.to_json()})
    elif not counts:
        out.print("Nothing to show: the index is empty, or what it holds needs --as GROUP.")
    else:
        _draw(top)
        chunks, abstracts = counts[0], sum(counts.values()) - counts[0]
        summary = (
            f"\n{_count(chunks, 'chunk')} under {_count(abstracts, 'abstract')} ({view.manifest.writer}) "
            f"in {_count(max(counts), 'layer')}, version {view.manifest.version}. Open one with --node ID."
        )
        out.print(plain(summary, "dim"))


def _show_node(view: "View", prefix: str, depth: int, width: int, as_json: bool) -> None:
    from psirag_ops.search.outline import find_node, node_json, outline

    node = find_node(view, prefix)
    refs = view.parents([node.ref]).get(node.ref)
    parents = [] if refs is None else list(view.nodes(refs.tolist()).values())
    own = outline(view, [node.ref], depth, width)
    if as_json:
        fields = {"parents": [parent.id for parent in parents], "outline": own.entries[0][1].to_json()}
        print_json({"version": view.manifest.version, "node": node_json(node) | fields})
        return
    kind = (
        f"abstract of {_count(node.size, 'chunk')}, layer {node.layer}, {node.writer}"
        if node.layer
        else "chunk"
    )
    out.print(plain(node.id, "bold"), plain(kind, "dim"))
    if node.keywords:
        out.print(plain("; ".join(node.keywords), "cyan"))
    out.print(plain(f"\n{node.text.strip()}\n"))
    for place in node.occurrences[:_MAX_OCCURRENCES]:
        page = f"page {place.page}" if place.page else ""
        where = filter(
            None, [place.document_id, place.section, page, f"characters {place.start}-{place.end}"]
        )
        out.print(plain("in", "dim"), plain(", ".join(where)))
    if len(node.occurrences) > _MAX_OCCURRENCES:
        out.print(plain(f"and {len(node.occurrences) - _MAX_OCCURRENCES:,} more, which --json lists", "dim"))
    for parent in parents:
        out.print(plain("under ", "dim") + _label(parent), no_wrap=True, overflow="ellipsis")
    if node.children:
        _draw(own)


def _show_statistics(view: "View", as_json: bool) -> None:
    from psirag_ops.search.outline import statistics, tops

    layers, roots, manifest = statistics(view), len(tops(view)), view.manifest
    if as_json:
        head = {"version": manifest.version, "builder": manifest.builder, "roots": roots}
        print_json(head | {"layers": [asdict(layer) for layer in layers]})
        return
    rows = [
        [
            str(layer.layer),
            ", ".join(layer.writers) or "(chunks)",
            f"{layer.nodes:,}",
            f"{layer.mean_children:.1f}",
            str(layer.most_children),
            f"{layer.mean_chunks:,.1f}",
        ]
        for layer in layers
    ]
    out.print(table(["layer", "written by", "nodes", "mean children", "most", "mean chunks"], rows, left=2))
    out.print(
        plain(f"\n{_count(roots, 'root')}, {manifest.builder} builder, version {manifest.version}.", "dim")
    )


def _draw(top: "Outline") -> None:
    drawing = Tree("", hide_root=True, guide_style="dim")
    _add(drawing, top)
    out.print(drawing)


def _add(branch: Tree, outline: "Outline") -> None:
    for node, below in outline.entries:
        _add(branch.add(_label(node)), below)
    if outline.entries and outline.omitted:
        branch.add(Text(f"… {outline.omitted:,} more", "dim"))


def _label(node: "Node") -> Text:
    """One line: the start of its id, then its size and keywords, or a chunk's document and first words."""
    from psirag_ops.search.outline import SHORT_ID

    if node.layer:
        lead, words = _count(node.size, "chunk"), " · ".join(node.keywords) or node.text
    else:
        place = node.occurrences[0]
        lead, words = place.title or place.document_id, node.passage(place)
    lead, words = one_line(lead, (), _LABEL_CHARACTERS), one_line(words, [lead], _LABEL_CHARACTERS)
    label = Text(f"{node.id[:SHORT_ID]} ", no_wrap=True, overflow="ellipsis")
    label.stylize("dim")
    label += plain(f"{lead}  ", "yellow")
    return label + plain(words, _LAYER_STYLES[min(node.layer, len(_LAYER_STYLES) - 1)])


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"

"""The binary formats of Office 97-2003, through office_oxide, which knows hidden text and superscripts."""

import re
from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any, Literal

import office_oxide

from psirag_ops.read.formats import inline
from psirag_ops.read.formats.grid import Cell, write_table
from psirag_ops.read.records import UnreadableError
from psirag_ops.text import markdown

_SHIFTS = {"superscript": inline.raised, "subscript": inline.lowered}


def sections(data: bytes, kind: Literal["doc", "ppt"]) -> list[dict[str, Any]]:
    """A document's sections, or a deck's slides."""
    try:
        return list(office_oxide.Document.from_bytes(data, kind).to_ir()["sections"])
    except office_oxide.OfficeOxideError as error:
        if re.search("encrypt|password", str(error), re.IGNORECASE):
            raise UnreadableError("is encrypted; save it again with no password") from None
        raise


def gist(text: str) -> str:
    """What two libraries' readings of one paragraph share."""
    return "".join(re.findall(r"[^\W_]", text))[:60]


class Writer:
    def __init__(self, labels: Mapping[str, deque[str]]) -> None:
        self._labels = labels
        self._links = inline.Links()

    def blocks(self, elements: list[Any], *, flat: bool = False, bullet: str = "") -> Iterator[str]:
        for element in elements:
            match kind := element.get("type"):
                case "heading" | "paragraph":
                    text = self._line(element.get("content", []), bullet)
                    level = element["level"] if kind == "heading" else 0
                    yield text if flat else markdown.heading(level, text) if level else markdown.literal(text)
                case "list":
                    for item in element["items"]:
                        yield from self.blocks(item["content"], flat=flat, bullet="-")
                        if nested := item.get("nested"):
                            yield from self.blocks([nested | {"type": "list"}], flat=flat)
                case "table":
                    yield write_table(map(self._cell, row["cells"]) for row in element["rows"])
                case "text_box" | "footnote" | "endnote" if not element.get("author"):  # or it is a comment
                    yield from self.blocks(element["content"], flat=flat)

    def _cell(self, cell: dict[str, Any]) -> Cell:
        text = " ".join(self.blocks(cell.get("content", []), flat=True))
        return Cell(text, cell.get("col_span", 1), cell.get("row_span", 1))

    def _line(self, runs: list[dict[str, Any]], bullet: str) -> str:
        text = inline.join_runs(map(self._run, runs)).strip()
        if labels := self._labels.get(gist("".join(run.get("text", "") for run in runs))):
            bullet = labels.popleft()
        return f"{bullet} {text}" if bullet and text else text

    def _run(self, run: dict[str, Any]) -> inline.Run:
        if run["type"] == "line_break":
            return "\n", None
        text = inline.in_font(run.get("text", "").replace("\v", "\n"), run.get("font_name") or "")
        mark = _SHIFTS.get(run.get("vertical_align", "")) or (
            inline.struck if run.get("strikethrough") else None
        )
        return self._links.write(text, run.get("hyperlink") or ""), mark

"""Rich Text Format. It is read directly, since the libraries lose superscripts or show hidden text."""

import codecs
import re
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace

from psirag_ops.read.content import Content
from psirag_ops.read.formats import inline
from psirag_ops.read.formats.grid import Cell, write_table
from psirag_ops.read.records import Found, Record, UnreadableError
from psirag_ops.text import markdown

_TOKEN = re.compile(
    rb"\\([a-zA-Z]{1,32})(-?\d{1,10})? ?|((?:[^\\{}]++|\\'[0-9a-fA-F]{2}|\\[\\{}])++)|\\(.)|([{}])", re.DOTALL
)
_ESCAPE = re.compile(rb"\\'(..)|\\(.)|[\r\n]", re.DOTALL)
_CHARACTERS = dict(
    zip(
        ["line", "tab", "emdash", "endash", "lquote", "rquote", "ldblquote", "rdblquote", "bullet", "~", "_"],
        "\n\t—–‘’“”• -",
        strict=True,
    )
) | dict.fromkeys(("emspace", "enspace", "nestcell"), " ")
_IGNORED = re.compile(
    r"(?:header|footer)[lrf]?|colortbl|info|pict|objdata|nonshppict|shprslt|nonesttables|xe|tc"
)
_STARRED = ("fldinst", "footnote", "shpinst")  # optional groups that hold text
_MARKS = {"super": inline.raised, "up": inline.raised, "sub": inline.lowered, "dn": inline.lowered}
_CODE_PAGES = {0: 0, 77: 10000, 128: 932, 129: 949, 134: 936, 136: 950, 161: 1253, 162: 1254, 163: 1258}
_CODE_PAGES |= {177: 1255, 178: 1256, 186: 1257, 204: 1251, 222: 874, 238: 1250}
_HEADING_STYLE = re.compile(r"heading (\d)|title", re.IGNORECASE)
_HYPERLINK = re.compile(r'\s*HYPERLINK\s+"([^"]+)"')
_RUBY = re.compile(r"\s*EQ .*\\o.*\),(.*)\)\s*")  # an ideograph under its reading


@dataclass(slots=True)
class _Group:
    """The formatting that a closing brace undoes."""

    runs: list[inline.Run] | None
    """Where its text goes, if anywhere."""
    destination: str = ""
    font: int = 0
    mark: inline.Mark | None = None
    hidden: bool = False
    deleted: bool = False
    fallback: int = 1
    """How many characters follow a Unicode one, for readers that cannot show it."""
    level: int = 0
    in_table: bool = False
    address: str = ""


@dataclass(slots=True)
class _Row:
    texts: list[str] = field(default_factory=list)
    edges: list[tuple[int, str]] = field(default_factory=list)
    """Each cell's right edge, and the control word that merges it into the cell above or to its left."""


def read(content: Content) -> Iterator[Found]:
    if not (data := content.read().removeprefix(codecs.BOM_UTF8).lstrip()).startswith(b"{\\rtf"):
        raise UnreadableError("is not really RTF; save it again")
    # A character beyond U+FFFF is written as two surrogates.
    text = _Reader().read(data).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    yield Record(text, markdown.leading_title(text))


class _Reader:
    def __init__(self) -> None:
        self._line: list[inline.Run] = []
        self._groups = [_Group(self._line)]
        self._blocks: list[str] = []
        self._notes: list[str] = []
        self._rows: list[_Row] = []
        self._row, self._merge = _Row(), ""
        self._code_page, self._default_font, self._style, self._skip = 1252, 0, 0, 0
        self._fonts: dict[int, str] = {}
        self._font_pages: dict[int, int] = {}
        self._levels: dict[int, int] = {}  # of the heading styles
        self._links = inline.Links()

    def read(self, data: bytes) -> str:
        at, starred = 0, False
        while token := _TOKEN.search(data, at):
            at = token.end()
            word, number, text, symbol, brace = token.groups()
            if word == b"bin":
                at += max(int(number or 0), 0)
            elif brace == b"{":
                self._groups.append(replace(self._groups[-1]))
            elif brace:
                self._close(self._groups.pop())
                if len(self._groups) == 1:
                    self._end_paragraph(self._groups[0])
                    return markdown.document([*self._blocks, *self._notes])
            elif (group := self._groups[-1]).runs is None:
                pass
            elif text:
                self._text(group, text)
            elif starred and word and word.decode() not in _STARRED:
                group.runs = None
            else:
                self._control(group, (word or symbol).decode("latin-1"), int(number or 1))
            starred = symbol == b"*"
        raise UnreadableError("is cut off; copy it again")

    def _text(self, group: _Group, written: bytes) -> None:
        data = _ESCAPE.sub(
            lambda found: bytes.fromhex(found[1].decode()) if found[1] else found[2] or b"", written
        )
        data, self._skip = data[self._skip :], max(0, self._skip - len(data))
        font = self._fonts.get(group.font, "")
        if group.destination == "fonttbl":
            self._fonts[group.font] = font + data.decode("latin-1").rstrip(";")
        elif group.destination == "stylesheet":
            if named := _HEADING_STYLE.fullmatch(data.decode("latin-1").strip("; ")):
                self._levels[self._style] = int(named[1] or 1)
        elif data:
            text = data.decode("latin-1")
            if (shown := inline.in_font(text, font)) == text:
                page = self._font_pages.get(group.font) or self._code_page
                with suppress(LookupError):
                    shown = data.decode("mac-roman" if page == 10000 else f"cp{page}", "replace")
            self._write(group, shown)

    def _write(self, group: _Group, text: str) -> None:
        if group.runs is not None and not group.hidden and not group.deleted:
            group.runs.append((self._links.write(text, group.address) if group.address else text, group.mark))

    def _control(self, group: _Group, word: str, number: int) -> None:
        match word:
            case "u":
                character = chr(number % 0x10000)
                self._write(
                    group,
                    inline.in_font(
                        character, self._fonts.get(group.font, "") * (number % 0x10000 >> 8 == 0xF0)
                    ),
                )
                self._skip = group.fallback
            case "uc":
                group.fallback = number
            case "f":
                group.font = number
            case "deff":
                group.font = self._default_font = number
            case "ansicpg":
                self._code_page = number
            case "fcharset":
                self._font_pages[group.font] = _CODE_PAGES.get(number, 0)
            case "plain":
                group.font, group.mark, group.hidden, group.deleted = self._default_font, None, False, False
            case "v":
                group.hidden = bool(number)
            case "deleted":
                group.deleted = bool(number)
            case "super" | "sub" | "up" | "dn" | "nosupersub" | "strike" | "striked":
                group.mark = (inline.struck if "strike" in word else _MARKS.get(word)) if number else None
            case "pard":
                group.level, group.in_table = 0, False
            case "s":
                self._style, group.level = number, self._levels.get(number, 0)
            case "outlinelevel":
                group.level = number + 1 if number < 9 else 0
            case "intbl":
                group.in_table = True
            case "par" | "sect" | "page" | "\n" | "\r" | "nestrow":
                if group.runs is self._line and not group.in_table:
                    self._end_paragraph(group)
                else:
                    self._write(group, "\n")
            case "fonttbl" | "stylesheet" | "fldinst" | "footnote" | "listtext" | "pntext" | "shptxt":
                group.destination, group.runs, group.mark = word, [], None
            case "sp":
                group.runs = None
            case "cell" | "row" | "trowd" | "cellx" | "clvmrg" | "clmrg":
                self._table_control(word, number)
            case _ if word in _CHARACTERS:
                self._write(group, _CHARACTERS[word])
            case _ if _IGNORED.fullmatch(word):
                group.runs = None

    def _table_control(self, word: str, number: int) -> None:
        row = self._row
        if word == "cell":
            row.texts.append(inline.join_runs(self._line))
            self._line.clear()
        elif word == "row":
            self._rows.append(row)
            self._row = _Row(edges=row.edges)
        elif word == "trowd":
            row.edges = []
        elif word == "cellx":
            row.edges.append((number, self._merge))
        self._merge = word if word.startswith("cl") else ""

    def _close(self, group: _Group) -> None:
        outer, self._skip = self._groups[-1], 0
        if group.runs is None or group.runs is outer.runs:
            return
        text = markdown.one_line(inline.join_runs(group.runs))
        if group.destination == "footnote" and outer.runs is not None and not outer.hidden:
            outer.runs.append((mark := f"[^{len(self._notes) + 1}]", None))
            self._notes.append(f"{mark}: {text}")
        elif group.destination == "fldinst":
            outer.address = link[1].replace("\\\\", "/") if (link := _HYPERLINK.match(text)) else ""
            self._write(outer, base[1] if (base := _RUBY.fullmatch(text)) else "")
        elif group.destination == "shptxt":
            self._write(outer, f"\n{text}\n")
        elif group.destination in ("listtext", "pntext") and text and outer.runs is not None:
            outer.runs.append(
                (f"{text} " if len(text) > 1 or text.isdigit() or text.isupper() else "- ", None)
            )

    def _end_paragraph(self, group: _Group) -> None:
        if self._rows:
            self._blocks.append(write_table(_cells(self._rows)))
            self._rows = []
        text = inline.join_runs(self._line).strip()
        self._line.clear()
        self._blocks.append(markdown.heading(group.level, text) if group.level else markdown.literal(text))


def _cells(rows: list[_Row]) -> Iterator[list[Cell]]:
    """A cell spans as many columns as there are edges of other rows' cells within it."""
    edges = sorted({edge for row in rows for edge, _ in row.edges})
    edges = [
        edge
        for edge, following in zip(edges, [*edges[1:], None], strict=False)
        if following is None or following - edge > 60
    ]
    above: dict[int, str] = {}
    for row in rows:
        cells, column = list[Cell](), 0
        for at, text in enumerate(row.texts):
            edge, merge = row.edges[at] if at < len(row.edges) else (0, "")
            span = max(1, bisect_left(edges, edge) + 1 - column)
            above[column] = above.get(column, "") if merge == "clvmrg" else text
            if merge == "clmrg" and cells:
                cells[-1] = cells[-1]._replace(columns=cells[-1].columns + span)
            else:
                cells.append(Cell(above[column], span))
            column += span
        yield cells

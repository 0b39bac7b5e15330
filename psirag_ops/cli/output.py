"""Printing. Whatever came from a document goes through `plain`, so that it cannot drive the terminal."""

import re
import sys
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import orjson
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

out = Console(markup=False, highlight=False, emoji=False)
err = Console(markup=False, highlight=False, emoji=False, stderr=True)

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: str, style: str = "") -> Text:
    return Text(_CONTROL.sub("\ufffd", text.replace("\r\n", "\n")), style)


def one_line(text: str, titles: Collection[str], most: int) -> str:
    """The start of a passage, for showing beside its titles, so without headings that repeat those."""
    first, _, rest = text.lstrip().partition("\n")
    if rest.strip() and first.strip("# ") in titles:
        return one_line(rest, titles, most)
    line = " ".join(text.split())
    return line if len(line) <= most else line[:most] + "…"


def print_json(value: Any) -> None:
    """One line of UTF-8 on standard output, whatever the locale."""
    sys.stdout.flush()
    sys.stdout.buffer.write(
        orjson.dumps(value, option=orjson.OPT_APPEND_NEWLINE | orjson.OPT_SERIALIZE_NUMPY)
    )
    sys.stdout.buffer.flush()


def table(headers: Sequence[str], rows: Iterable[Sequence[str]], *, left: int = 1) -> Table:
    """The first `left` columns are flush left, and the others, being figures, flush right."""
    result = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for number, header in enumerate(headers):
        result.add_column(header, justify="left" if number < left else "right", overflow="fold")
    for row in rows:
        result.add_row(*map(plain, row))
    return result

"""The parts of an Excel workbook beside its cells: number formats, comments and text boxes."""

import posixpath
import zipfile
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from lxml import etree

from psirag_ops.read.formats.number_formats import BUILT_IN, Show, compile_format

_PARSER = etree.XMLParser(resolve_entities=False)


class Package:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._members = {name.lower().replace("\\", "/"): name for name in archive.namelist()}
        main = dict(self._links("").values())["officeDocument"]
        links = self._links(main)
        self._styles = dict(links.values()).get("styles")
        self._sheets = {
            sheet.get("name"): links[link][1]
            for sheet in self._xml(main).iterfind("{*}sheets/{*}sheet")
            for name, link in sheet.items()
            if name.endswith("}id") and link in links
        }

    def sheet(self, name: str) -> bytes:
        return self._archive.read(self._members[self._sheets[name]])

    def formats(self) -> dict[bytes, Show]:
        """By the number of the style, as a cell writes it."""
        if not self._styles:
            return {}
        root = self._xml(self._styles)
        own = {
            int(form.get("numFmtId")): form.get("formatCode", "") for form in root.iterfind("{*}numFmts/*")
        }
        known = BUILT_IN | own
        codes = (known.get(int(style.get("numFmtId", 0)), "") for style in root.iterfind("{*}cellXfs/*"))
        return {b"%d" % number: show for number, code in enumerate(codes) if (show := compile_format(code))}

    def comments(self, name: str) -> Iterator[tuple[int, int, str]]:
        """Each with its row and column. A text box counts as one on the cell where it starts."""
        parts, said = self._links(self._sheets[name]).values(), dict[str, list[str]]()
        for kind, tag in (("threadedComment", "threadedComment"), ("comments", "comment")):
            threaded = set(said)  # Excel also saves each thread as a plain comment, for older programs
            for part in (part for each, part in parts if each == kind):
                for comment in self._xml(part).iter(f"{{*}}{tag}"):
                    if (cell := comment.get("ref", "A1").partition(":")[0]) not in threaded:
                        said.setdefault(cell, []).append(
                            "".join(comment.itertext("{*}text", "{*}t", with_tail=False))
                        )
        for cell, texts in said.items():
            letters = cell.rstrip("0123456789")
            yield int(cell[len(letters) :]) - 1, column_number(letters.encode()), "\n".join(texts)
        for part in (part for kind, part in parts if kind == "drawing"):
            for anchor in self._xml(part):
                lines = ("".join(line.itertext("{*}t")) for line in anchor.iterfind("{*}sp/{*}txBody/{*}p"))
                row, column = (int(anchor.findtext(f"{{*}}from/{{*}}{way}", 0)) for way in ("row", "col"))
                yield row, column, "\n".join(lines)

    def _links(self, part: str) -> dict[str, tuple[str, str]]:
        """The kind and path of each part that `part` refers to, by the link's id."""
        folder, name = posixpath.split(part)
        if (listed := f"{folder}/_rels/{name}.rels".lstrip("/")) not in self._members:
            return {}
        links = {}
        for link in self._xml(listed):
            path = posixpath.normpath(posixpath.join(folder, link.get("Target", ""))).lstrip("/").lower()
            if path in self._members:
                links[link.get("Id")] = link.get("Type", "").rpartition("/")[2], path
        return links

    def _xml(self, part: str) -> Any:
        return etree.fromstring(self._archive.read(self._members[part]), _PARSER)


@lru_cache(maxsize=1024)
def column_number(letters: bytes) -> int:
    """A is 0."""
    return sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters))) - 1

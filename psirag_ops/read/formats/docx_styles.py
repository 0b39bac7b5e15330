"""Word's styles and automatic numbering."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from psirag_ops.read.formats import inline
from psirag_ops.read.formats.ooxml import W, parse_part

VALUE = f"{W}val"
_HEADING_STYLE = re.compile(r"heading (\d)", re.IGNORECASE)
_BODY_LEVEL = 9
_MAX_STYLE_DEPTH = 10
_NUMERALS = {
    "lowerLetter": "a",
    "upperLetter": "A",
    "lowerRoman": "i",
    "upperRoman": "I",
    "decimalZero": "01",
}


def value(element: Any, *path: str) -> str:
    """The value of the descendant at `path`, or ""."""
    for tag in path:
        element = None if element is None else next(element.iterchildren(W + tag), None)
    return "" if element is None else str(element.get(VALUE, ""))


def is_on(switch: Any) -> bool:
    return switch is not None and switch.get(VALUE) not in ("0", "false", "off")


def run_format(properties: Any) -> dict[str, Any]:
    """Those properties of a run that change what it says."""
    tags = (f"{W}{tag}" for tag in ("vanish", "vertAlign", "strike", "dstrike", "rFonts", "rStyle"))
    found = () if properties is None else properties.iterchildren(*tags)
    return {child.tag.removeprefix(W): child for child in found}


class Style:
    """A style with all that it inherits."""

    def __init__(self, chain: list[Any]) -> None:
        self.level = next((level for level in map(_level, chain) if level is not None), 0)
        self.list_id, self.list_level = (
            next(filter(None, (value(style, "pPr", "numPr", tag) for style in chain)), "")
            for tag in ("numId", "ilvl")
        )
        self.format = {k: v for style in chain[::-1] for k, v in run_format(style.find(f"{W}rPr")).items()}


class Styles(dict[str, Style]):
    """By id. An unknown id gives a style that says nothing."""

    def __init__(self, xml: bytes) -> None:
        styles = parse_part(xml).iterchildren(f"{W}style") if xml else ()
        self._elements = {style.get(f"{W}styleId"): style for style in styles}

    def __missing__(self, name: str) -> Style:
        self[name] = Style(list(self._chain(name)))
        return self[name]

    def _chain(self, name: str) -> Iterator[Any]:
        for _ in range(_MAX_STYLE_DEPTH):
            if (style := self._elements.get(name)) is None:
                return
            yield style
            name = value(style, "basedOn")


read_styles = lru_cache(maxsize=4)(Styles)
"""Documents from one template share their styles, which are often most of the file."""


def outline_level(properties: Any) -> int | None:
    """A heading's level from 1, or 0 for body text, if the paragraph properties say."""
    if not (outline := value(properties, "outlineLvl")).isdecimal():
        return None
    return int(outline) + 1 if int(outline) < _BODY_LEVEL else 0


def _level(style: Any) -> int | None:
    """Built-in styles have English names in any locale."""
    if (level := outline_level(style.find(f"{W}pPr"))) is not None:
        return level
    if numbered := _HEADING_STYLE.fullmatch(name := value(style, "name")):
        return int(numbered[1])
    return 1 if name.lower() == "title" else None


class Numbering:
    """Counts the paragraphs of each list, in the document's order."""

    def __init__(self, xml: bytes) -> None:
        root = parse_part(xml) if xml else None
        self._lists, self._definitions = (
            {} if root is None else {each.get(f"{W}{tag}Id"): each for each in root.iterchildren(W + tag)}
            for tag in ("num", "abstractNum")
        )
        self._linked = {value(each, "styleLink"): name for name, each in self._definitions.items()}
        self._levels: dict[str, tuple[str, dict[int, Any], dict[int, int]]] = {}
        self._counts: dict[str, dict[int, int]] = {}

    def label(self, list_id: str, written_level: str, style: str) -> str:
        """What Word shows before the next paragraph of a list, with "-" for any bullet."""
        if list_id not in self._lists:
            return "-"
        definition, levels, restarts = self._levels.get(list_id) or self._load(list_id)
        by_style = (number for number, level in levels.items() if style and value(level, "pStyle") == style)
        depth = inline.integer(written_level) if written_level else next(by_style, 0)
        # Lists with one definition share their counts, unless one asks to start again.
        counts = self._counts.setdefault(definition, {})
        for above in levels.keys() - counts.keys():
            if above < depth:
                counts[above] = inline.integer(value(levels[above], "start"), 1)
        level = levels.get(depth)
        following = counts[depth] + 1 if depth in counts else inline.integer(value(level, "start"))
        counts[depth] = restarts.pop(depth, following)
        for deeper in [number for number in counts if number > depth]:
            if depth < inline.integer(value(levels.get(deeper), "lvlRestart"), deeper):
                del counts[deeper]
        if level is None or value(level, "numFmt") == "bullet":
            return "-"
        legal = is_on(level.find(f"{W}isLgl"))

        def number(found: re.Match[str]) -> str:
            kind = value(levels.get(shown := int(found[1]) - 1), "numFmt")
            style = "1" if legal else _NUMERALS.get(kind, "1")
            return "" if kind == "none" else inline.numeral(counts.get(shown, 1), style)

        return inline.in_font(re.sub(r"%(\d)", number, value(level, "lvlText"))).strip()

    def _load(self, list_id: str) -> tuple[str, dict[int, Any], dict[int, int]]:
        name = value(self._lists[list_id], "abstractNumId")
        if linked := value(self._definitions.get(name), "numStyleLink"):
            name = self._linked.get(linked, name)
        holders = [self._definitions[name]] if name in self._definitions else []
        levels = {
            inline.integer(level.get(f"{W}ilvl")): level
            for holder in (*holders, self._lists[list_id])
            for level in holder.iter(f"{W}lvl")
        }
        restarts = {
            inline.integer(override.get(f"{W}ilvl")): inline.integer(start)
            for override in self._lists[list_id].iterchildren(f"{W}lvlOverride")
            if (start := value(override, "startOverride"))
        }
        self._levels[list_id] = name, levels, restarts
        return self._levels[list_id]

"""A record's fields as text: each value that a person would read, after its field's name."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any

from psirag_ops.read.cells import Cell
from psirag_ops.read.groups import names_readers, serialised
from psirag_ops.read.values import plain, plain_name, shown

WRAPPERS = ("fields", "properties", "attributes", "source")
"""Objects in which APIs wrap a record's real fields, as `plain_name` writes them."""
_UNNAMED = re.compile(r"column \d+")

_PARAGRAPH = 200  # a longer value stands apart, so that chunks are cut around it
_LONGEST_LINK = 500
_MOST_NUMBERS = 64  # a longer list of numbers is a vector or a series
_SAME_WORDS = 0.9
_WORDLESS = {type(None), int, float, bool, Cell}
_SPECIAL = ("<", "{", "[", "http")  # how markup, JSON and links start
_TAG_END = re.compile(r"</\w+>|/>|<br>", re.IGNORECASE)
_API_LINK = re.compile(r"self|.*href|.+urls?")
_ENCODED = re.compile(
    r"(?:data:[^,]{1,100},)?(?=.{300})(?:[\w+/=-]{60,}+\s*+)++[\w+/=-]*+", re.ASCII | re.DOTALL
)
_WORD = re.compile(r"\w+")
_SENTENCE_END = tuple(".!?。！？")
_CJK = re.compile("[\u3040-\u30ff\u4e00-\u9fff]")


def labelled(values: Mapping[str, Any], names: tuple[str, ...]) -> str:
    """The fields `names`, one to a line."""
    lines, apart = [], False
    for name, label in zip(names, _labels(names), strict=True):
        if (kind := type(value := values[name])) is not str:
            if value is None:
                continue
            if kind is Cell or kind is float or kind is int:
                kind, value = str, shown(value)
        # Most values are plain words, and are spared the tests of `_leaves`.
        if kind is str and not value.startswith(_SPECIAL) and (len(value) < _PARAGRAPH or " " in value[:60]):
            leaves: Iterable[tuple[str, str]] = ((label, value),) if (value := value.strip()) else ()
        else:
            leaves = [(inner, _readable(text, values)) for inner, text in _leaves(label, value)]
        for inner, text in leaves:
            if len(text) < _PARAGRAPH and inner and text and "\n" not in text:
                lines.append(f"{inner}: {text}")
            else:
                lines += _lines(inner, text)
                apart = True
    return _joined(lines) if apart else "\n".join(lines)


@lru_cache(maxsize=256)
def _labels(names: tuple[str, ...]) -> list[str]:
    return ["" if _UNNAMED.fullmatch(name) else name.rstrip(":") for name in names]


def prose(values: Mapping[str, Any], names: Iterable[str], beside: str = "") -> str:
    """Only the sentences in those fields, without labels, numbers, markup or what `beside` says already."""
    lines = []
    for name in names:
        if (kind := type(value := values[name])) in _WORDLESS or (kind is str and not _is_prose(value)):
            continue
        for label, text in _leaves(name, value):
            if _is_prose(text) and not _is_markup(text) and text.strip(" .…") not in beside:
                lines += _lines(label, text)
    return _joined(lines) if lines else ""


def _is_prose(text: str) -> bool:
    """Whether it reads as sentences, and not as a name, a list of tags or a code."""
    if len(text) < 12:
        return False
    start = text[:400]
    if not start.isascii() and _CJK.search(start):
        return len(text) > 30 or text.endswith(_SENTENCE_END)
    words = start.split()
    if len(words) < (4 if text.rstrip().endswith(_SENTENCE_END) else 8):
        return False
    return 2 * sum(word[0].isalpha() and not word[0].isupper() for word in words) >= len(words)


def _leaves(label: str, value: Any) -> Iterator[tuple[str, str]]:
    """Each text with the names that lead to it. An empty pair parts the items of a list."""
    if isinstance(value, Mapping):
        if value.get("type") == "doc" and isinstance(value.get("content"), list):
            yield label, _rich_text(value).strip()
            return
        above = "" if plain_name(label) in WRAPPERS else label
        for name, item in value.items():
            if not names_readers(str(name)):
                yield from _leaves(f"{above} {name}".strip(), item)
    elif isinstance(value, list | tuple):
        if any(isinstance(item, Mapping | list | tuple) for item in value):
            for item in value:
                yield "", ""
                yield from _leaves(label, item)
            yield "", ""
        elif len(value) <= _MOST_NUMBERS or not all(isinstance(item, float | int | None) for item in value):
            texts = [text for item in value for _, text in _leaves(label, item)]
            if all(len(text.split(maxsplit=3)) < 4 for text in texts):
                texts = [", ".join(texts)] if texts else []
            yield from ((label, text) for text in texts)
    elif isinstance(value, str) and (parsed := serialised(value)) is not None:
        yield from _leaves(label, parsed)
    elif isinstance(value, set | frozenset) or getattr(value, "ndim", 0) > 0:
        yield from _leaves(label, plain(value))
    elif (text := _decoded(value).strip()) and not _is_for_machines(label, text):
        yield label, text


def _decoded(value: Any) -> str:
    if not isinstance(value, bytes):
        return shown(value)
    try:
        text = value.decode()  # older Parquet writers do not mark text as text
    except UnicodeDecodeError:
        return ""
    return text if "".join(text[:400].split()).isprintable() else ""


def _is_for_machines(label: str, text: str) -> bool:
    """Encoded data, or one of the links that an API puts on every object."""
    if text.startswith(("http://", "https://")) and " " not in text:
        name = plain_name(label.rpartition(" ")[2])
        return len(text) > _LONGEST_LINK or _API_LINK.fullmatch(name) is not None or "avatar" in label.lower()
    return _ENCODED.fullmatch(text) is not None


def _rich_text(node: Any) -> str:
    """The document format of Jira, Confluence and the ProseMirror editor."""
    if not isinstance(node, Mapping):
        return ""
    if children := node.get("content"):
        return "".join(map(_rich_text, children)).rstrip("\n") + "\n"
    attributes = found if isinstance(found := node.get("attrs"), Mapping) else {}
    text = node.get("text") or attributes.get("text") or attributes.get("url")
    return "\n" if node.get("type") == "hardBreak" else str(text or "")


def _is_markup(text: str) -> bool:
    """HTML opens with a tag. Prose and Markdown that only mention one stay as they are."""
    return text.lstrip()[:1] == "<" and _TAG_END.search(text) is not None


def _readable(text: str, values: Mapping[str, Any]) -> str:
    if not _is_markup(text):
        return text
    from psirag_ops.read.formats.html import to_markdown  # most records never need an HTML parser

    return _unless_repeated(to_markdown(text, links=False), values.values())


def _unless_repeated(page: str, others: Iterable[Any]) -> str:
    """Nothing if another field is this page's plain text, as with `body` and `body_html`. A teaser is not."""
    words = _WORD.findall(page.lower())
    vocabulary = set(words)
    for other in others:
        if type(other) is str and not _is_markup(other):
            said = _WORD.findall(other.lower())
            shared = sum(word in vocabulary for word in said)
            if 2 * len(said) > len(words) and shared >= _SAME_WORDS * len(said):
                return ""
    return page


def _lines(label: str, text: str) -> list[str]:
    if not text:
        return [] if label else [""]
    line = text if not label else f"{label}:\n{text}" if "\n" in text else f"{label}: {text}"
    return ["", line, ""] if len(text) >= _PARAGRAPH else [line]


def _joined(lines: Iterable[str]) -> str:
    kept: list[str] = []
    for line in lines:
        if line or (kept and kept[-1]):
            kept.append(line)
    return "\n".join(kept).rstrip("\n")

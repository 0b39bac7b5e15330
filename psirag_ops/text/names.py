"""Finding names and identifiers in text, by their shape alone: no model and no list of languages."""

import re
from collections.abc import Iterator
from enum import IntEnum
from itertools import pairwise
from typing import NamedTuple
from urllib.parse import unquote

import regex

from psirag_ops.text.clauses import citations
from psirag_ops.text.terms import STOP_WORDS, fold

MAX_WORDS = 12
FOLDER_PAGES = ("index", "_index", "readme")
"""Files that a link to their folder leads to."""


class Form(IntEnum):
    """How a name is written. A chunk stores keys for all but the first two, of which a later one is surer."""

    PHRASE = 0  # any words in a row
    PATH = 1  # a file with its folder, which tells apart files of one name
    PART = 2  # two words of a longer name
    NAME = 3
    CODE = 4  # a ticket number, part code, file name, address or handle
    HYPERLINK = 5  # the page or heading that a link or URL ends in
    CLAUSE = 6  # a cited number, as in "section 4.2"


class Name(NamedTuple):
    plain: str
    start: int
    end: int
    form: Form


_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}"
_WORD = regex.compile(rf"(?V1)[{_UNSPACED}]|[[\p{{L}}\p{{N}}\p{{M}}]--[{_UNSPACED}]]+")
_NOT_WORD = regex.compile(r"[^\p{L}\p{N}\p{M}]+")

_LETTERS = rf"[[\p{{L}}\p{{M}}\p{{N}}]--[{_UNSPACED}]]"
_CAPITALISED = rf"(?:\p{{Lu}}\.(?= ?\p{{Lu}})|\p{{Lu}}{_LETTERS}*+(?:(?:-|['’](?![sS]\b)){_LETTERS}++)*+)"
_RUN = rf"{_CAPITALISED}(?:(?: |(?<=\.)){_CAPITALISED}){{0,7}}+"
_PARTICLE = "(?:of|the|de|da|do|dos|del|della|di|du|la|le|van|von|der|den|bin|ibn|al|el|y|&)"
_NAME = regex.compile(rf"(?V1)(?<!{_LETTERS})({_RUN})(?:(?: {_PARTICLE}){{1,2}}[ -]({_RUN})){{0,3}}")
_MARKED = regex.compile(r"(?<=[《「『])[^《》「」『』\n]{2,40}(?=[》」』])|[\p{Katakana}ー・]{4,40}")

_ALNUM = "A-Za-z0-9\u00c0-\u052f"  # Latin, Greek and Cyrillic; `re` scans a plain range fastest
_TOKEN = re.compile(
    rf"(?<![{_ALNUM}_%@#.-])(?![A-Za-z]+[ ,])[#@]?[{_ALNUM}][{_ALNUM}_%@.-]{{2,120}}(?<![_%@.-])"
)
_PATH = re.compile(r"(?<![\w%-])[\w%-]{1,60}/[\w%.-]{1,120}\.[a-z]{2,5}\b")
_HYPERLINK = re.compile(r"""(?:\]\(<?(?!\w+:)|https?://[^/\s]{1,200}/)([^\s()<>"'\]]{1,400})""")
_CODE = re.compile(
    r"""@.+ | \#\d{3,} | \d{6,}
    | (?!\d{4}-\d\d-\d\d$) \d+(-\d+){2,}             # 4471-223-09, but no date
    | (?![\d.-]+[A-Za-z-]*$) (?!.*\d0s$) .*\d.*      # X-200, but not 10km, 16-bit or mid-1990s
    | .*\w[_@]\w.* | .*\w\w\.[a-z]{2,5}              # snake_case, an address, a file""",
    re.VERBOSE,
)
_NUMBER = re.compile(r"(?!1\d{3}$|20\d\d$)\d{4,}(?<!00)")  # neither a year nor a round amount
_PARAGRAPH = re.compile(r"(?:\A|\n\r?\n|\n(?=#))[\s#*\"']{0,20}([^\r\n]{1,200})")
_CLAUSE = re.compile(r"[\"']?(.{1,120}?)(?:[.:;,!?]\s|\s[-–—|]\s|[(（，。：]|$)")


def plain(name: str) -> str:
    """A name as it is matched: without case, accents, spaces or punctuation, so `X-200` is `x200`."""
    folded = fold(name)
    return folded if folded.isalnum() else _NOT_WORD.sub("", folded)


def mentions(text: str) -> dict[str, Name]:
    """Each name in `text` by its plain form, where it first stands in its surest form."""
    found: dict[str, Name] = {}
    for spelling, start, end, form in _mentions(text):
        name = plain(spelling)
        if len(name) > 1 and (name not in found or found[name].form < form):
            found[name] = Name(name, start, end, form)
    for name, start, end in citations(text):
        found.setdefault(name, Name(name, start, end, Form.CLAUSE))
    return found


def phrases(text: str, *, cased: bool) -> dict[str, Name]:
    """Words in a row that could be a title. If `cased`, none starts in lower case."""
    matches = list(_WORD.finditer(text))
    words = [fold(match[0]) for match in matches]
    lower = [cased and match[0][0].islower() for match in matches]
    found: dict[str, Name] = {}
    for path in _PATH.finditer(text) if "/" in text else ():
        name = plain(unquote(path[0]))
        found.setdefault(name, Name(name, *path.span(), Form.PATH))
    for first, match in enumerate(matches):
        if lower[first]:
            continue
        name = ""
        for last in range(first, min(first + (7 if cased else MAX_WORDS), len(words))):
            name += words[last]
            if first == last and (name in STOP_WORDS or len(name) == 1):
                continue
            minor = lower[last] and words[last] in STOP_WORDS
            if not minor and name not in found and not name.isdigit():
                found[name] = Name(name, match.start(), matches[last].end(), Form.PHRASE)
    return found


def openings(embedded_text: str) -> dict[str, str]:
    """What a chunk says it is about: its headings, and the name that each paragraph begins with.

    By plain form, with the spelling. These stand in for the title of a document that has none.
    """
    head, _, body = embedded_text.partition("\n")
    first, *later = _PARAGRAPH.findall(body) or [""]
    names = [name for line in [*head.split(" > "), first] for name in _beginnings(line)]
    # Deep in a text, a lone capitalised word is mostly just the start of a sentence.
    names += [name for line in later for name in _beginnings(line) if " " in name or name == line]
    usable = [name for name in names if name.count(" ") < MAX_WORDS and name.lower() not in STOP_WORDS]
    return {form: name for name in reversed(usable) if len(form := plain(name)) > 1}


def _beginnings(line: str) -> Iterator[str]:
    if clause := _CLAUSE.match(line):
        yield clause[1]
    if subject := _NAME.match(line):
        words = subject[0].split()
        yield subject[0]
        if len(words) > 2:
            yield f"{words[0]} {words[-1]}"
        # A heading that has lost its line break runs into the first sentence, and may end at any word.
        shortest = 1 if words[0] in words[1:] else 2
        yield from (" ".join(words[:n]) for n in range(shortest, len(words)) if words[n - 1][0].isupper())


def _mentions(text: str) -> Iterator[tuple[str, int, int, Form]]:
    for match in _NAME.finditer(text):
        runs = match.spans(1) + match.spans(2)
        for start, end in runs if len(runs) == 1 else [match.span(), *runs]:
            words = text[start:end].split(" ")
            if words[0].lower() in STOP_WORDS:
                start += len(words.pop(0)) + 1
            yield "".join(words), start, end, Form.NAME
            if len(words) > 2 and all(word[0].isupper() for word in words):
                yield from _parts(words, start, end)
    for match in _TOKEN.finditer(text):
        if match[0].isalpha():
            continue
        if _CODE.fullmatch(match[0]):
            yield unquote(match[0]), *match.span(), Form.CODE
        elif _NUMBER.fullmatch(match[0]):
            yield match[0], *match.span(), Form.PART
    for match in _HYPERLINK.finditer(text):
        for target in _targets(match[1]):
            yield target, *match.span(1), Form.HYPERLINK
    if not text.isascii():
        for match in _MARKED.finditer(text):
            yield match[0], match.start(), match.end(), Form.NAME


def _targets(address: str) -> list[str]:
    """The page without its extension, since a site serves `leave.md` as `leave/`; and the heading."""
    path, _, heading = unquote(address.rstrip(".,;:")).partition("#")
    steps = [step.rpartition(".")[0] or step for step in path.partition("?")[0].split("/")]
    return [*[step for step in steps if step and step.lower() not in FOLDER_PAGES][-1:], heading]


def _parts(words: list[str], start: int, end: int) -> Iterator[tuple[str, int, int, Form]]:
    """So that "Ana Silva" meets both "Director Ana Silva" and "Ana M. Silva"."""
    yield words[0] + words[-1], start, end, Form.PART
    for left, right in pairwise(words):
        if left[-1] != "." and right[-1] != ".":
            yield left + right, start, start + len(left) + 1 + len(right), Form.PART
        start += len(left) + 1

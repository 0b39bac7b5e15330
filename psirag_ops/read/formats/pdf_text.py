"""A PDF's blocks as Markdown, with words and sentences made whole across the ends of lines and pages."""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import pairwise

from psirag_ops.read.formats.pdf_layout import Block, Page
from psirag_ops.read.formats.pdf_margins import drop_running_lines
from psirag_ops.read.formats.pdf_marks import write_shifted
from psirag_ops.read.formats.pdf_tables import mend_tables
from psirag_ops.read.formats.pdf_verify import verify
from psirag_ops.text import markdown
from psirag_ops.text.dictionary import english_words

Bookmarks = Mapping[int | None, Sequence[tuple[int, str]]]
"""For each page from 0, the level and the name of each heading on it."""

_WORD = re.compile(r"[^\W\d_]+(?:-[^\W\d_]+)*")
_LETTERS = re.compile(r"[^\W\d_]+")
_BROKEN = re.compile(r"([^\W\d_]{1,40})-\s*$")
_NUMBERING = re.compile(r"^\W*(?:(?:chapter|section|appendix|part) )?(?:[A-Z]?[\d.]+|[A-Z]\b\.?)?", re.I)
_WRAPPED_IDEOGRAPHS = re.compile(r"(?<=[ぁ-ヿ一-鿿、，。]) (?=[ぁ-ヿ一-鿿])")
_CLOSED = re.compile(r"""[.!?:;。！？][\W⁰¹²³⁴-⁹]*$""")
_SENTENCE_END = re.compile(r"""[.!?]["'”’)]*(?=\s+[^\sa-z\d]|$)|[。！？]""")
_PARTICLES = ("up", "in", "on", "of", "to", "by")
_MAX_CARRIED = 500  # characters of a sentence that move back to the page where it began
_LEAST_PROSE = 40  # characters


def write(pages: list[Page], bookmarks: Bookmarks) -> list[str]:
    drop_running_lines(pages)
    for page in pages:
        verify(page)
    mend_tables(pages)
    hyphens = _Hyphens(pages)
    is_outlined = sum(map(len, bookmarks.values())) > 1  # then bookmarks name the headings, not type sizes
    for number, page in enumerate(pages):
        hyphens.restore(page)
        write_shifted(page)
        for block in page.blocks if is_outlined else ():
            block.kind = "line" if block.kind == "heading" else block.kind
        _mark_headings(page, bookmarks.get(number, ()))
        _join_paragraphs(page, hyphens)
    for before, page in pairwise(pages):
        _finish_sentence(before, page, hyphens)
    return [markdown.document(map(_block, page.blocks)) for page in pages]


def _block(block: Block) -> str:
    if block.kind == "table":
        return markdown.table([cell.text for cell in row] for row in block.rows)
    if block.kind == "code":
        return markdown.code(block.text)
    if block.kind in ("heading", "bookmark"):
        return markdown.heading(block.level, block.text)
    return markdown.literal(block.text if block.text.isascii() else _WRAPPED_IDEOGRAPHS.sub("", block.text))


class _Hyphens:
    """Tells a word that the typesetter broke, mainte-nance, from one with its own hyphen, third-party."""

    def __init__(self, pages: list[Page]) -> None:
        self._lines = [item.text for page in pages for item in page.items]
        self._words = cache(self._read_words)

    def _read_words(self) -> set[str]:
        return set(_WORD.findall(" ".join(self._lines).lower()))

    def join(self, start: str, end: str) -> str:
        """How the document writes the word elsewhere decides, and then an English dictionary."""
        head, tail = start.lower(), end.lower()
        if tail in ("and", "or", "und", "oder") and head + tail not in english_words():  # pre- and post-war
            return f"{start}- {end}"
        if head + tail in self._words():
            return start + end
        if f"{head}-{tail}" in self._words() or end[0].isupper() != start.isupper():
            return f"{start}-{end}"
        is_compound = (
            head + tail not in english_words() and head in english_words() and tail in english_words()
        )
        return (
            f"{start}-{end}"
            if is_compound and (len(tail) > 2 or tail in _PARTICLES) and not self._is_foreign()
            else start + end
        )

    def _is_foreign(self) -> bool:
        return len(self._words()) > 200 and not {"the", "and", "of"} <= self._words()

    def restore(self, page: Page) -> None:
        """LiteParse drops every hyphen between the end of a line and a small letter."""
        starts = {found[0] for item in page.items if (found := _LETTERS.match(item.text))}

        def mend(found: re.Match[str]) -> str:
            return self.join(found[1], found[2]) if found[2] in starts else found[0]

        for item in page.items:
            if not item.text.endswith("-") or not (broken := _BROKEN.search(item.text[-42:])):
                continue
            pattern = re.compile(rf"(?<![^\W\d_])({broken[1]})(?:- )?([^\W\d_]+)")
            for place in page.at(item.box):
                place.text = pattern.sub(mend, place.text)

    def append(self, text: str, more: str) -> str:
        broken, rest = _BROKEN.search(text[-42:]), _LETTERS.match(more)
        if broken and rest:
            return text[: -len(broken[0])] + self.join(broken[1], rest[0]) + more[rest.end() :]
        return text + more if re.search(r"\w-$", text[-2:]) else f"{text} {more}"


def _mark_headings(page: Page, bookmarks: Sequence[tuple[int, str]]) -> None:
    """A bookmark that no block spells out goes above the page, or its text would be cited under another."""
    above, at = [], 0
    for level, name in bookmarks if page.blocks else ():
        order = (*range(at, len(page.blocks)), *range(at))
        others = [n for n in order if page.blocks[n].kind not in ("bookmark", "table", "code")]
        gist = _gist(name)
        found = next(
            (n for n in others if gist and _gist(page.blocks[n].text[: 4 * len(name) + 40]) == gist), None
        )
        if found is None:
            found = next((n for n in others if _split_heading(page.blocks, n, name)), None)
        if found is not None:
            page.blocks[found].kind, page.blocks[found].level, at = "bookmark", level, found + 1
        elif not at:
            above.append(Block(name, kind="heading", level=level))
    page.blocks[:0] = above


def _split_heading(blocks: list[Block], at: int, name: str) -> bool:
    """Make `name` the block at `at`, if the text there opens with it. It may run on into the next block."""
    if not (words := re.findall(r"\w+", name[:400])) or words[0].lower() not in blocks[at].text[:80].lower():
        return False
    opening = re.compile(r"(?:[A-Z]?[\d.]+ )?" + r"\W*".join(words) + r"\b[.:?)]*", re.IGNORECASE)
    for end in (at + 1, at + 2):
        text = " ".join(block.text for block in blocks[at:end])
        if (start := opening.match(text)) and not (rest := text[start.end() :].strip())[:1].islower():
            blocks[at:end] = [Block(start[0], kind="heading"), Block(rest)]
            return True
    return False


def _gist(line: str) -> str:
    """A bookmark and its heading may differ in numbering, spaces and case."""
    return "".join(filter(str.isalnum, _NUMBERING.sub("", line) or line)).casefold()


def _runs_on(block: Block, following: Block) -> bool:
    if block.kind not in ("paragraph", "list_item") or following.kind != "paragraph" or not following.text:
        return False
    if len(block.text) < _LEAST_PROSE or _CLOSED.search(block.text[-12:]):
        return False
    last = block.text.rpartition(" ")[2]
    # A capital may begin a name or a sentence, but no paragraph ends on a comma or a word like "the".
    dangles = last.endswith((",", "-")) or last in (
        "the",
        "a",
        "an",
        "of",
        "to",
        "in",
        "by",
        "for",
        "and",
        "or",
    )
    is_item = re.match(r"\w{1,3}[.)] ", following.text)
    return not is_item and (
        dangles
        or following.text[0].islower()
        or bool(_WRAPPED_IDEOGRAPHS.match(f"{last[-1]} {following.text[0]}", 1))
    )


def _join_paragraphs(page: Page, hyphens: _Hyphens) -> None:
    """Wide spacing and the end of a column split a paragraph."""
    joined = page.blocks[:1]
    for block in page.blocks[1:]:
        if _runs_on(joined[-1], block):
            joined[-1].text = hyphens.append(joined[-1].text, block.text)
        else:
            joined.append(block)
    page.blocks = [block for block in joined if block.text or block.rows]


def _finish_sentence(before: Page, page: Page, hyphens: _Hyphens) -> None:
    """No chunk spans two pages, so the end of a sentence moves to the page where it began."""
    if not page.blocks:
        return
    first = page.blocks[0]
    for block in before.blocks[:-4:-1]:  # footnotes may stand below it
        if _runs_on(block, first):
            end = _SENTENCE_END.search(first.text)
            if (length := end.end() if end else len(first.text)) <= _MAX_CARRIED:
                block.text = hyphens.append(block.text, first.text[:length])
                first.text = first.text[length:].strip()
            return
        if not first.text[:1].islower():
            return

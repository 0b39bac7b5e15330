"""Numbered clauses: the numbers that a text cites, as in "see Rule 9.2.10", and those that it stands under.

The plain form of a number is "§" and its parts joined by dots, so "61(2)" and "61.2" are both "§61.2".
"""

import re
from collections.abc import Iterator

_CONTAINER = "part|chapter|title|appendix|annex|schedule|exhibit"
_KIND = rf"(?:{_CONTAINER}|rule|(?:sub)?(?:section|clause|paragraph)|article|regulation|item|note)"
_NUMBER = r"[A-Z]?\d{1,4}[A-Z]?(?:\.\d{1,3}[A-Z]?){0,6}(?!\w|[.,]\d| ?%)"
_SUBCLAUSES = r"(?:\.?\(\w{1,4}\)){0,3}"
_GAP = r"[ \xa0\u200e\u200f]"  # word processors put direction marks around a cross-reference
_INTRODUCED = re.compile(rf"(?:\b(?i:{_KIND}s?|(?:sec|art|para|cl)\.)|§){_GAP}*(?=[A-Z]?\d)")
_CITED = re.compile(rf"({_NUMBER})({_SUBCLAUSES})((?:,|,? (?:and|or|to)){_GAP}+)?")
_BARE = re.compile(r"\b(?:see|under|per|in|to|of|does|is) (?=\d{1,3}(?:\.\d{1,3}){1,5}(?![\d%]))", re.I)
_LEADING = re.compile(
    rf"^[ \t#*>-]{{0,12}}(?:(?:(?i:{_KIND}) |§ ?)({_NUMBER})|(?=\d+\.[\d ])({_NUMBER}))({_SUBCLAUSES})",
    re.MULTILINE,
)
_STEP = rf"(?:(?i:{_CONTAINER}) )?(?:[A-Z]?\d{{1,3}}[A-Z]?\b|\(\w{{1,4}}\))"
_OUTLINE = re.compile(rf"(?<![\w.,(/-]){_STEP}(?:\.?{_STEP}){{0,9}}(?![\w,%/-])")
_PART = re.compile(rf"((?i:{_CONTAINER}) )?(\w+)")
_MOST_LISTED = 8


def citations(text: str, *, bare: bool = False) -> Iterator[tuple[str, int, int]]:
    """Each cited number with its span. A subclause also cites its clause.

    With `bare`, as suits a question, a dotted number needs no word like "section" before it.
    """
    for introduction in [*_INTRODUCED.finditer(text), *(_BARE.finditer(text) if bare else ())]:
        start = introduction.start() if introduction.re is _INTRODUCED else introduction.end()
        position = introduction.end()
        for _ in range(_MOST_LISTED):  # "Rules 4.1, 4.2 and 4.7"
            if not (cited := _CITED.match(text, position)):
                break
            yield _plain(cited[1]), start, cited.end(2)
            if subclause := re.search(r"\w+", cited[2]):
                yield _plain(cited[1], subclause[0]), start, cited.end(2)
            if not cited[3]:
                break
            start = position = cited.end()


def own_numbers(embedded_text: str) -> dict[str, str]:
    """The clauses that a chunk is or stands in, by plain form, with the spelling.

    They come from its title and headings, and from lines that begin with a number.
    """
    head, _, _ = embedded_text.partition("\n")
    found: dict[str, str] = {}
    for outline in _OUTLINE.finditer(head[:400]):
        steps = _PART.findall(outline[0])
        # Sections are often numbered straight through parts and chapters, and cited without them.
        for parts in [part for _, part in steps], [part for container, part in steps if not container]:
            least = 1 if len(parts) < 3 else 2
            if (
                len(steps) > 1
                or steps[0][0]
                or _LEADING.match(head[: outline.end() + 2].rpartition(" > ")[2])
            ):
                found |= {_plain(*parts[:size]): outline[0] for size in range(least, len(parts) + 1)}
    for line in _LEADING.finditer(embedded_text):
        # "3. Stir well" is an item of a list, unless it is a heading.
        if line[1] or "." in line[2] or "#" in line[0]:
            found[_plain(line[1] or line[2])] = line[1] or line[2]
    return found


def is_number(name: str) -> bool:
    return name.startswith("§")


def _plain(*parts: str) -> str:
    return "§" + ".".join(parts).lower()

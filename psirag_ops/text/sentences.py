"""Where sentences begin and end, in any script, by rule and in linear time."""

from collections.abc import Iterator

import regex

_CLOSERS = r"""[\p{Pe}\p{Pf}"'*_]*+"""
_CANDIDATE = regex.compile(
    rf"(?P<full>[。！？｡।॥؟۔።။។]++{_CLOSERS})"
    rf"|(?<![.!?…])(?P<stop>[.!?…]++){_CLOSERS}(?:\[\d{{1,3}}\])*+(?=\s|\p{{Han}})"
    r"|\n"
)
_LAST_WORD = regex.compile(r"(?r)[\w.]{0,24}")
_NEXT = regex.compile(r"\s*+(.?)")
_BLOCK = regex.compile(r"[ \t]*+(?:\r?\n|[-*+•] |\d{1,3}[.)] |#{1,6} |\||```|~~~)")
_INITIALS = regex.compile(r"(?:\p{L}{1,2}\.)*\p{L}|\p{L}{1,2}\.\p{L}{1,2}")
_ABBREVIATIONS = frozenset(
    regex.findall(
        r"\w+",
        """mr mrs ms dr prof sr sra jr st mt ft gen col lt sgt capt gov sen rep rev hon vs cf al ca approx
        fig figs eq vol pp sec dept mme mlle dra av bzw ggf nr""",
    )
)
_BEFORE_NUMBER = frozenset(
    regex.findall(r"\w+", "no nos art jan feb mar apr jun jul aug sep sept oct nov dec")
)
_WRAPPED = range(50, 130)  # the lengths of lines that an editor or a typesetter broke, not the author


def sentence_spans(text: str) -> list[tuple[int, int]]:
    """Each sentence's `(start, end)`, without the space around it. Together they hold all other characters.

    A heading, a list item and a table row each count as a sentence.
    """
    spans, start = [], 0
    for end in (*_ends(text), len(text)):
        piece = text[start:end]
        if stripped := piece.lstrip():
            first = end - len(stripped)
            spans.append((first, first + len(stripped.rstrip())))
        start = end
    return spans


def _ends(text: str) -> Iterator[int]:
    line = 0
    for mark in _CANDIDATE.finditer(text):
        if mark.lastgroup is None:
            if _ends_line(text, line, mark.start()):
                yield mark.end()
            line = mark.end()
        elif mark.lastgroup == "full" or _ends_sentence(text, line, mark):
            yield mark.end()


def _ends_line(text: str, start: int, end: int) -> bool:
    if end - start <= 1 or text.startswith(("#", "|"), start) or _BLOCK.match(text, end + 1):
        return True
    return end - start not in _WRAPPED and not _following(text, end).islower()


def _ends_sentence(text: str, line: int, mark: regex.Match[str]) -> bool:
    following = _following(text, mark.end())
    if mark["stop"] != ".":
        return not following.islower() or mark["stop"] == mark[0]
    word = before[0] if (before := _LAST_WORD.match(text, line, mark.start())) else ""
    if word.isdigit() and len(word) < 4 and mark.start() - line < 8:  # the number of a list item
        return False
    if word.lower() in _ABBREVIATIONS or (len(word) < 12 and _INITIALS.fullmatch(word)):
        return False
    if following.isdigit():
        return word.lower() not in _BEFORE_NUMBER
    return not (following.islower() and 0 < len(word) < 5)  # a short word may be an abbreviation


def _following(text: str, offset: int) -> str:
    return found[1] if (found := _NEXT.match(text, offset)) else ""

"""What formatting means inside a line: superscripts, struck text, symbol fonts, list numbers and links."""

import re
from collections.abc import Callable, Iterable
from itertools import groupby
from urllib.parse import quote, unquote

Mark = Callable[[str], str]
Run = tuple[str, Mark | None]
"""Some text, and the function that writes its formatting, if that changes its meaning."""

TICKS = {True: "☒", False: "☐"}

_RAISED = dict(zip("0123456789+-−–=()n", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁻⁼⁽⁾ⁿ", strict=True))
_LOWERED = dict(zip("0123456789+-−–=()", "₀₁₂₃₄₅₆₇₈₉₊₋₋₋₌₍₎", strict=True))
# Ordinal endings, bracketed citations and signs such as ® cannot be taken for part of a number or a word.
_CLEAR = re.compile(r"st|nd|rd|th|er|re|ème|\[.*|[\W¹²³⁰-₎]*", re.DOTALL)
# Adobe's Symbol font from code 0x20 and from 0xA0. Its mu is nearly always the prefix of a unit.
_SYMBOL = dict(
    [
        *enumerate(" !∀#∃%&∋()∗+,−./0123456789:;<=>?≅ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_‾", 0x20),
        *enumerate("αβχδεφγηιϕκλµνοπθρστυϖωξψζ{|}∼", 0x61),
        *enumerate("€ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…⏐⎯↵ℵℑℜ℘⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉∠∇®©™∏√⋅¬∧∨⇔⇐⇑⇒⇓◊⟨®©™∑", 0xA0),
        *enumerate("⟩∫", 0xF1),
    ]
)
_WINGDINGS = dict(zip(b"JKLopqr\xa8\xfb\xfc\xfd\xfex\xdf\xe0\xe7\xe8", "☺😐☹☐☐☐☐☐✗✓☒☑☒←→←→", strict=True))
_WINGDINGS_2 = dict(zip(b"OPQRST\xa3", "✗✓☒☑☒☒☐", strict=True))
_PRIVATE = re.compile("[\uf020-\uf0ff]")  # where Office puts the characters of symbol fonts
_SYMBOLIC = re.compile("[!-\xff\uf020-\uf0ff]")
_SYMBOL_FONT = re.compile(r"(?:\w{6}\+)?(?:(symbol)(?:mt)?\d?|wingdings ?(\d?)(?:-regular)?|webdings)", re.I)
_USUAL_WINGDINGS = b"\xa7\xa8\xd8\xfb\xfc\xfd\xfe"
_ROMAN = (1000, 900, 500, 400, 100, 90, 50, 40, 10, 9, 5, 4, 1), "m cm d cd c xc l xl x ix v iv i"
_RELATIVE_FILE = re.compile(r"(?!//)[^:#?]+\.\w{2,5}(?=$|[#?])")
_DOCUMENT_NAME = re.compile(
    r"[^#?]*[/\\]([^/\\#?]+\.(?:pdf|docx?|pptx?|xlsx?|od[tps]|rtf|md))(?=$|[#?])", re.I
)


def raised(text: str) -> str:
    """10⁶, or 10^(1.5) where Unicode lacks the characters."""
    return _shifted(text, _RAISED, "^")


def lowered(text: str) -> str:
    """H₂O. Letters stay as they are, so that Vmax is found as it is typed."""
    return text if text.strip().isalpha() else _shifted(text, _LOWERED, "_")


def struck(text: str) -> str:
    return _around(text, f"~~{text.strip()}~~")


def _shifted(text: str, characters: dict[str, str], sign: str) -> str:
    if _CLEAR.fullmatch(core := text.strip()) and core not in characters:
        return text
    if set(core) <= characters.keys():
        return _around(text, "".join(map(characters.__getitem__, core)))
    return _around(text, f"{sign}{core}" if len(core) == 1 else f"{sign}({core})")


def _around(text: str, core: str) -> str:
    """`core`, in the space that surrounds `text`."""
    return (
        text[: len(text) - len(text.lstrip())] + core + text[len(text.rstrip()) :] if text.strip() else text
    )


def join_runs(runs: Iterable[Run]) -> str:
    """Editors split text into runs anywhere, so neighbours with one format are written together."""
    groups = groupby((run for run in runs if run[0]), key=lambda run: run[1])
    return "".join((mark or str)("".join(text for text, _ in group)) for mark, group in groups)


def operand(text: str) -> str:
    """One side of a fraction, a power's base, or what stands under a root."""
    text = text.strip()
    return text if re.fullmatch(r"[\d.,]*[⁰¹²³⁴-₉]*|[^\W\d]\w*|\([^()]*\)|\W", text) else f"({text})"


def in_font(text: str, font: str = "") -> str:
    """The characters that `font` shows. Symbol and Wingdings draw others than those that are stored."""
    if font and (found := _SYMBOL_FONT.fullmatch(font)):
        table = _SYMBOL if found[1] else {"": _WINGDINGS, "2": _WINGDINGS_2}.get(found[2], {})
        return _SYMBOLIC.sub(lambda character: table.get(ord(character[0]) & 0xFF, "•"), text)
    return text if text.isascii() else _PRIVATE.sub(_in_unknown_font, text)


def _in_unknown_font(character: re.Match[str]) -> str:
    code = ord(character[0]) & 0xFF
    return (_WINGDINGS if code in _USUAL_WINGDINGS else _SYMBOL).get(code, "•")


def numeral(number: int, style: str) -> str:
    """A list item's number in one of the styles 1, 01, a, A, i and I."""
    if style not in ("a", "A", "i", "I") or not 0 < number < 4000:
        return f"{number:02}" if style == "01" else str(number)
    if style in "aA":
        return chr(ord(style) + (number - 1) % 26) * ((number + 25) // 26)
    written = ""
    for value, letters in zip(_ROMAN[0], _ROMAN[1].split(), strict=True):
        count, number = divmod(number, value)
        written += letters * count
    return written if style == "i" else written.upper()


def integer(written: str | None, default: int = 0) -> int:
    return int(written) if written and re.fullmatch(r"\s*-?\d{1,12}\s*", written) else default


class Links:
    """Keeps a document's first link to each other file, for search to follow. More would drown the text."""

    def __init__(self) -> None:
        self._seen: set[str] = set()

    def target(self, address: str) -> str | None:
        """A relative path, or the name alone of a document at an absolute address."""
        if found := _RELATIVE_FILE.match(address):
            path = found[0].replace("\\", "/")
        elif found := _DOCUMENT_NAME.match(address):
            path = found[1]
        else:
            return None
        if (name := unquote(path)) in self._seen:
            return None
        self._seen.add(name)
        return quote(path, safe="/%")

    def write(self, label: str, address: str) -> str:
        target = self.target(address) if label.strip() else None
        return _around(label, f"[{label.strip()}]({target})") if target else label

"""What a mail says itself, and what it quotes of earlier ones."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from psirag_ops.keys import hash63

_MARKS = re.compile(r"(?: ?>)* ?")
# "On Monday, Ana wrote:", on one line or two, in the languages that mail programs write it in most.
_ATTRIBUTION = re.compile(
    r"^(?:On|Am|Le|El|Il|Op|Em|Den) (?=.{0,60}\d).{1,200}?(?:\n.{0,100}?)??\b"
    r"(?:wrote|schrieb.{0,100}\n?.{0,100}|a écrit|escribió|ha scritto|schreef.{0,100}|escreveu|skrev.{0,100})"
    r"\s?:[ \t]*$",
    re.MULTILINE,
)
_FIELDS = "Sent|Date|To|Cc|Subject|Gesendet|Datum|An|Betreff|Envoyé|À|Objet|Enviado(?: el)?|Para|Asunto"
# The lines that Outlook puts above an earlier mail, and that most programs put above a forwarded one.
_EARLIER_MAIL = re.compile(
    rf"^(?:(?:-{{3,}}+[^\n-]{{0,40}}+-*+|_{{10,}}+)[ \t]*\n+)?\**(?:From|Von|De) ?:.*+\n"
    rf"(?:\n?\**(?:{_FIELDS}) ?:.*+(?:\n|\Z)){{2,}}+",
    re.MULTILINE | re.IGNORECASE,
)
_PREFIXES = re.compile(
    r"(?:\s*+(?:(?:re|fwd?|aw|wg|sv|vs|tr|rv|antw)(?:\[\d+\])?\s*:|\[ext(?:ernal)?\]))*+\s*", re.I
)


@dataclass(frozen=True)
class Parts:
    own: str
    """The body without the quote that may be left out."""
    paragraphs: list[int]
    """Hashes of the paragraphs that the writer wrote."""
    quotes: list[int]
    """Hashes of the paragraphs that `own` lacks."""


def topic(subject: str) -> str:
    """The subject without Re: and Fwd:."""
    return " ".join(subject[len(found[0]) if (found := _PREFIXES.match(subject)) else 0 :].split())


def split(body: str, subject: str) -> Parts:
    """Quotes that stand between answers are never left out, since each answer needs its question."""
    earlier = _EARLIER_MAIL.search(body)
    cut = earlier.start() if earlier else len(body)
    runs = [(quoted, "\n".join(lines)) for quoted, lines in groupby(body[:cut].split("\n"), _is_quoted)]
    blocks = [n for n, (quoted, _) in enumerate(runs) if quoted]
    written = "\n\n".join(_ATTRIBUTION.sub("", text) for quoted, text in runs if not quoted)
    own, left_out = body[:cut], body[cut:]
    if blocks and not any(text.strip() for quoted, text in runs[blocks[0] : blocks[-1]] if not quoted):
        before, quote, after = (
            "\n".join(text for _, text in part)
            for part in (runs[: blocks[0]], runs[blocks[0] : blocks[-1] + 1], runs[blocks[-1] + 1 :])
        )
        last = [*_ATTRIBUTION.finditer(before := before.rstrip())][-1:]
        before = before[: last[0].start()] if last and last[0].end() == len(before) else before
        own, left_out = f"{before.rstrip()}\n\n{after.strip()}", f"{quote}\n\n{left_out}"
    thread = topic(subject).casefold()
    return Parts(own.strip(), _hashes(written, thread), _hashes(left_out, thread))


def _is_quoted(line: str) -> bool:
    return line.startswith((">", " >"))


def _hashes(text: str, thread: str) -> list[int]:
    """Space does not count, since a quote is wrapped anew. The subject does, or any "Yes" would match."""
    words = {"".join(paragraph.split()) for paragraph in _paragraphs(text)}
    return sorted(hash63(ascii((thread, each))) for each in words if each.strip("-_"))


def _paragraphs(text: str) -> Iterator[str]:
    marked = ((found[0], line[found.end() :]) for line in text.split("\n") if (found := _MARKS.match(line)))
    for _, lines in groupby(marked, lambda line: line[0].count(">")):
        level = "\n".join(line.rstrip() for _, line in lines)
        yield from _ATTRIBUTION.sub("", _EARLIER_MAIL.sub("\n", level)).split("\n\n")

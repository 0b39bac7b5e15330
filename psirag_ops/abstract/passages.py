"""A child's text, taken apart into headings and sentences, with who said each."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import regex

from psirag_ops.abstract.stopwords import language_of
from psirag_ops.abstract.words import Word, words
from psirag_ops.abstract.writer import Child
from psirag_ops.text.sentences import sentence_spans

_MAX_HEADING = 300
_MAX_LABEL = 60
_SENTENCE_END = regex.compile(r"[.!?。！？]\s*$")
_SPEAKER = r"(\p{Lu}[\w.'’-]{0,24}(?: [\p{Lu}\d(][\w.'’()-]{0,24}){0,5}): "
_TURN = regex.compile(rf"(?m)^{_SPEAKER}")
_SPEECH = regex.compile(r"\b(?:[Uu]h|[Uu]m|[Ee]rm|[Mm]m-hmm|[Yy]eah)\b|\{[a-z]+\} [^\n]{0,200} [,.?](?!\S)")
# What a transcript holds besides words: noted sounds, hesitation and stammer.
_NOISE = regex.compile(r"(?<!\S)(?:[{\[][a-z]+[}\]]|(?:[Uu]h|[Uu]m|[Ee]rm)(?![\w-])(?: ?,)?)")
_STAMMER = regex.compile(r"(?i)\b([\w']{1,12}(?: [\w']{1,12})?)(?: \1\b(?!'))+")
_LOOSE = regex.compile(r" (?=[,.?!](?: |$)|'(?:s|m|d|re|ve|ll)\b)|^[ ,.]+")
# Dates of birth, pronunciations and other spellings, between a name and what is said of it.
_ASIDE = regex.compile(r"^((?:\p{Lu}[\w.'’-]*+,? ?(?:(?:of|the|de|da|van|von) )*){1,8}?) ?\([^()]{16,}\)")
_MARKUP = regex.compile(r"^(?:[-*+•>]|#{1,6}) |\*\*|!?\[([^\[\]]*)\]\([^()\s]*\)")
_ADDRESS_OR_TAG = regex.compile(r"<?\bhttps?://\S+|</?[a-z]\w*(?: [^<>]*=[^<>]*)?/?>|<[@#!]\w[^<>]*>")


class Sentence(NamedTuple):
    text: str
    speaker: str
    words: list[Word]
    terms: frozenset[str]


@dataclass(frozen=True)
class Passage:
    language: str
    spoken: bool
    headings: tuple[str, ...]
    """A chunk's title and headings."""
    keywords: tuple[str, ...]
    """An abstract's."""
    sentences: tuple[Sentence, ...]
    source: str
    """The title that all its sentences stand under, if there is one."""
    size: int


def read_passage(child: Child) -> Passage:
    head, _, body = child.text.partition("\n")
    if not child.is_abstract and not _is_heading(head, body):
        head, body = "", child.text
    language = language_of(body)
    spoken = language == "en" and not child.is_abstract and bool(_SPEECH.search(body))
    parts = tuple(filter(None, map(str.strip, head.split("; " if child.is_abstract else " > "))))
    headings, keywords = ((), parts) if child.is_abstract else (parts, ())
    blocks, source = body.splitlines() if child.is_extract else [body], short(headings[0]) if headings else ""
    if child.is_extract and blocks[1:] and blocks[0].endswith(":"):
        source = blocks.pop(0)[:-1]
    sentences = []
    for speaker, turn in chain.from_iterable(map(_turns, blocks)):
        for text in [turn] if child.is_extract else _sentences(turn, spoken):
            if found := words(text, language):
                terms = frozenset(chain.from_iterable([word.terms for word in found]))
                sentences.append(Sentence(text, speaker, found, terms))
    return Passage(language, spoken, headings, keywords, tuple(sentences), source, child.size)


def short(heading: str) -> str:
    """As the label of a sentence."""
    return heading if len(heading) <= _MAX_LABEL else heading[:_MAX_LABEL].rsplit(" ", 1)[0] + "…"


def _is_heading(line: str, rest: str) -> bool:
    """A chunk without a title or headings starts with its own first line."""
    if len(line) > _MAX_HEADING or line.startswith("#") or not rest.strip():
        return False
    is_sentence = _SENTENCE_END.search(line)
    if (is_sentence or _TURN.match(line)) and _TURN.match(rest) and " > " not in line:
        return False
    return len(line) < 50 or " > " in line or not is_sentence


def _turns(text: str) -> Iterator[tuple[str, str]]:
    """Each speaker and what follows their name. A line like "Status: open" is read the same way."""
    opening, *rest = _TURN.split(text)
    if opening:
        yield "", opening
    for speaker, said in zip(rest[::2], rest[1::2], strict=True):
        line, _, after = said.partition("\n\n")
        yield speaker, line
        if after:
            yield "", after


def _sentences(turn: str, spoken: bool) -> Iterator[str]:
    for start, end in sentence_spans(turn):
        text = " ".join(turn[start:end].split())
        if spoken:
            text = _LOOSE.sub("", _STAMMER.sub(r"\1", " ".join(_NOISE.sub("", text).split())))
        if "://" in text or "<" in text:
            text = " ".join(_ADDRESS_OR_TAG.sub("", _MARKUP.sub(lambda match: match[1] or "", text)).split())
        if text and (text[0] in "-*+•>#" or "**" in text or "](" in text):
            text = _MARKUP.sub(lambda match: match[1] or "", text)
        if text:
            yield _ASIDE.sub(lambda match: match[1].rstrip(), text) if not start and "(" in text else text

"""The evidence that a chunk is needed for an answer, beyond how well it matches the question.

A chunk's odds are those of its `Direct` signals, plus those of the best link that leads to it: the link's own
`LinkSignals` and the `Hop` along it. Each is a weighted sum in log odds.
"""

from collections.abc import Iterable
from operator import mul
from typing import Any, NamedTuple

from psirag_ops.search.match import Signal


class Direct(NamedTuple):
    """A chunk against the question. "Open" is what the chunks picked so far have not covered."""

    bias: Signal
    relevance: Signal
    """Its share of the match among all candidates (log odds)."""
    remaining: Signal
    """The share that the picks have left to the others (log)."""
    open_terms_named: Signal
    """How much better it matches the open terms than all, once a pick is one that the question names."""
    open_terms_long: Signal
    """The same, as far as the question is long. A short one that names nothing wants no variety."""
    named: Signal
    """The question names its subject, and no pick is about that yet."""
    named_words: Signal
    """The words in that name (log): a long title of common words is no accident."""
    mentions: Signal
    """It holds a name that the question does."""
    open_share: Signal
    """How much of the question is open."""
    length: Signal
    """Of the question: a long one needs more chunks."""


class LinkSignals(NamedTuple):
    """A name in a picked chunk, the anchor, that other chunks hold."""

    bias: float
    to_subject: float
    """They are about the name, and do not just mention it."""
    to_named_subject: float
    """And the anchor writes it as a name, not as any phrase."""
    mention_count: float
    """And this many chunks mention it (log)."""
    own_subject: float
    """And the anchor is about it too."""
    one_word: float
    words: float
    """Of a subject's name (log): a long one is no accident."""
    nested: float
    """It stands inside a longer name."""
    in_question: float
    """The question has the name already, so it is no bridge. The share of its words, and whether all."""
    all_in_question: float
    introduced: float
    """The words before it echo the question, as "directed by" does "director"."""
    position: float
    """How far into the anchor it stands (log)."""
    listed: float
    """It is one of this many links, as in a table of contents (log)."""


class Hop(NamedTuple):
    """A chunk at the far end of a link."""

    relevance: Signal
    open_terms: Signal
    all_terms: Signal
    """Its whole BM25 score: a chunk that repeats the anchor adds nothing."""
    open_share: Signal
    lead: Signal
    """Its share of the relevance among the chunks that the link leads to (log)."""
    anchor: Signal
    """The anchor's own probability (log)."""
    spent: Signal
    """Picks that the anchor has led to already."""
    unnamed_relevance: Signal
    """`relevance` again, unless the question names the anchor or the start of its chain."""


def weigh(signals: Iterable[Signal], weights: Iterable[Signal]) -> Any:
    return sum(map(mul, signals, weights))

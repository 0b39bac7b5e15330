"""The evidence that a chunk is needed for an answer, and what each piece of it weighs.

A chunk's odds are those of its `Direct` signals, plus those of the best link that leads to it: the link's own
`Tie` and the `Hop` along it. Each is a weighted sum in log odds. `benchmarks/fit_auto.py` fits the weights.
"""

from collections.abc import Iterable
from operator import mul
from typing import Any, NamedTuple

from numpy.typing import NDArray

Signal = float | NDArray[Any]


class Direct(NamedTuple):
    """A chunk against the question. "Open" is what the chunks picked so far have not covered."""

    bias: Signal
    similarity: Signal
    """1 for the best of the vector search, 0 for its last candidate."""
    open_terms: Signal
    """Its BM25 score on the open terms, as a share of the best."""
    own_term: Signal
    """Its best open term, as far as no other candidate has that term."""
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


class Tie(NamedTuple):
    """A name in a picked chunk, the anchor, that other chunks hold."""

    bias: float
    to_subject: float
    """They are about the name, and do not just mention it."""
    to_named_subject: float
    """And the anchor writes it as a name, not as any phrase."""
    fame: float
    """And this many chunks mention it (log)."""
    own_subject: float
    """And the anchor is about it too."""
    one_word: float
    nested: float
    """It stands inside a longer name."""
    in_question: float
    """The question has the name already, so it is no bridge."""
    introduced: float
    """The words before it echo the question, as "directed by" does "director"."""
    position: float
    """How far into the anchor it stands (log)."""


class Hop(NamedTuple):
    """A chunk at the far end of a tie."""

    similarity: Signal
    open_terms: Signal
    all_terms: Signal
    """Its whole BM25 score: a chunk that repeats the anchor adds nothing."""
    open_share: Signal
    length: Signal
    lead: Signal
    """Its share of the relevance among the tie's holders (log)."""
    anchor: Signal
    """The anchor's own probability (log)."""
    depth: Signal
    """Links that led to the anchor."""
    spent: Signal
    """Picks that the anchor has led to already."""


class Weights(NamedTuple):
    direct: Direct
    tie: Tie
    hop: Hop


def weigh(signals: Iterable[Signal], weights: Iterable[Signal]) -> Any:
    return sum(map(mul, signals, weights))


WEIGHTS = Weights(
    direct=Direct(
        bias=-11.31,
        similarity=4.46,
        open_terms=2.59,
        own_term=3.82,
        named=0.47,
        named_words=1.58,
        mentions=1.15,
        open_share=2.1,
        length=1.04,
    ),
    tie=Tie(
        bias=-4.29,
        to_subject=1.3,
        to_named_subject=2.02,
        fame=-1.3,
        own_subject=-4.86,
        one_word=-1.47,
        nested=-1.05,
        in_question=-1.86,
        introduced=1.22,
        position=-0.96,
    ),
    hop=Hop(
        similarity=1.55,
        open_terms=2.96,
        all_terms=-1.47,
        open_share=2.88,
        length=1.17,
        lead=1.35,
        anchor=1.55,
        depth=-0.41,
        spent=-1.42,
    ),
)

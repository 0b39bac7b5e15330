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
        bias=-11.08,
        similarity=4.56,
        open_terms=2.18,
        own_term=4.09,
        named=1.93,
        mentions=0.98,
        open_share=2.08,
        length=1.03,
    ),
    tie=Tie(
        bias=-3.86,
        to_subject=0.89,
        to_named_subject=2.18,
        fame=-1.04,
        own_subject=-1.97,
        one_word=-1.48,
        nested=-1.11,
        in_question=-2.2,
        introduced=1.02,
        position=-1.14,
    ),
    hop=Hop(
        similarity=1.69,
        open_terms=3.29,
        all_terms=-1.91,
        open_share=2.14,
        length=1.25,
        lead=1.37,
        anchor=1.28,
        depth=-0.77,
        spent=-1.91,
    ),
)

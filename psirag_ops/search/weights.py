"""What each signal weighs. `benchmarks/fit_auto.py` fits the defaults, and `psirag tune` a corpus's own."""

from collections.abc import Iterable
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from psirag_ops.search.auto.signals import Direct, Hop, LinkSignals
from psirag_ops.search.match import Match
from psirag_ops.store.manifest import Manifest

_PARTS: dict[str, Any] = {"match": Match, "direct": Direct, "link": LinkSignals, "hop": Hop}


class Weights(NamedTuple):
    match: Match
    direct: Direct
    link: LinkSignals
    hop: Hop

    @classmethod
    def of(cls, manifest: Manifest) -> "Weights":
        """The version's own, unless it has none or they were fitted to another release's signals."""
        stored = manifest.ranker
        if stored and stored.keys() == set(names := cls.names()):
            return cls.from_array(stored[name] for name in names)
        return DEFAULTS

    @staticmethod
    def names() -> list[str]:
        return [f"{part}.{field}" for part, kind in _PARTS.items() for field in kind._fields]

    @classmethod
    def from_array(cls, values: Iterable[float]) -> "Weights":
        rest = map(float, values)
        return cls(*(kind(*islice(rest, len(kind._fields))) for kind in _PARTS.values()))

    def to_array(self) -> NDArray[Any]:
        return np.array(list(chain.from_iterable(self)), float)

    def to_json(self) -> dict[str, float]:
        return dict(zip(self.names(), self.to_array().tolist(), strict=True))


DEFAULTS = Weights(
    match=Match(
        closeness=1.001,
        paraphrase=0.446,
        rare_terms=1.142,
        pairs=0.885,
        opening=0.285,
        keywords=1.231,
        document=0.495,
    ),
    direct=Direct(
        bias=-4.3,
        relevance=0.614,
        remaining=-0.375,
        open_terms_named=1.859,
        open_terms_long=4.563,
        named=0.669,
        named_words=1.401,
        mentions=1.614,
        open_share=2.113,
        length=0.762,
    ),
    link=LinkSignals(
        bias=1.921,
        to_subject=-0.856,
        to_named_subject=1.712,
        mention_count=-0.667,
        own_subject=-3.388,
        one_word=-0.518,
        words=2.306,
        nested=-1.456,
        in_question=-0.482,
        all_in_question=-2.068,
        introduced=1.206,
        position=-0.764,
        listed=-1.386,
    ),
    hop=Hop(
        relevance=0.544,
        open_terms=3.704,
        all_terms=-3.499,
        open_share=2.633,
        lead=0.984,
        anchor=2.653,
        spent=-1.106,
        unnamed_relevance=0.193,
    ),
)

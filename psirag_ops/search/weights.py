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
        closeness=1.001, paraphrase=0.446, rare_terms=1.142, pairs=0.885, opening=0.285, document=0.495
    ),
    direct=Direct(
        bias=-4.496,
        relevance=0.625,
        remaining=-0.433,
        open_terms_named=1.725,
        open_terms_long=4.704,
        named=0.614,
        named_words=1.437,
        mentions=1.665,
        open_share=2.353,
        length=0.739,
    ),
    link=LinkSignals(
        bias=1.92,
        to_subject=-1.172,
        to_named_subject=2.034,
        mention_count=-0.645,
        own_subject=-3.442,
        one_word=-0.154,
        opens_sentence=-0.53,
        words=2.458,
        nested=-1.554,
        in_question=-0.093,
        all_in_question=-2.382,
        introduced=1.253,
        position=-0.755,
        listed=-1.319,
    ),
    hop=Hop(
        relevance=0.432,
        open_terms=4.121,
        all_terms=-3.48,
        open_share=2.825,
        length=-0.301,
        lead=1.171,
        anchor=2.277,
        depth=-0.564,
        spent=-1.284,
        named_anchor=-0.342,
        unnamed_relevance=0.287,
    ),
)

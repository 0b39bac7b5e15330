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
        bias=-4.327,
        relevance=0.616,
        remaining=-0.403,
        open_terms_named=1.842,
        open_terms_long=4.574,
        named=0.651,
        named_words=1.41,
        mentions=1.617,
        open_share=2.083,
        length=0.788,
    ),
    link=LinkSignals(
        bias=2.314,
        to_subject=-0.812,
        to_named_subject=1.72,
        mention_count=-0.713,
        own_subject=-3.387,
        one_word=-0.394,
        opens_sentence=-1.278,
        words=2.312,
        nested=-1.392,
        in_question=-0.404,
        all_in_question=-2.046,
        introduced=1.314,
        position=-0.7,
        listed=-1.373,
    ),
    hop=Hop(
        relevance=0.398,
        open_terms=4.001,
        all_terms=-3.057,
        open_share=2.859,
        length=-0.728,
        lead=1.092,
        anchor=2.418,
        depth=-0.472,
        spent=-1.075,
        named_anchor=-0.208,
        unnamed_relevance=0.184,
    ),
)

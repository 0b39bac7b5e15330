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
    match=Match(closeness=0.92, paraphrase=0.38, rare_terms=1.17, pairs=1.0, opening=0.59, document=0.56),
    direct=Direct(
        bias=-2.48,
        relevance=0.76,
        remaining=-0.38,
        open_terms_named=3.34,
        open_terms_long=3.53,
        own_code=0.4,
        named=0.59,
        named_words=0.99,
        mentions=1.62,
        open_share=1.41,
        length=0.5,
    ),
    link=LinkSignals(
        bias=0.09,
        to_subject=-1.21,
        to_named_subject=0.56,
        mention_count=-0.37,
        own_subject=-1.0,
        one_word=-0.37,
        nested=-2.26,
        in_question=-2.0,
        introduced=0.31,
        position=-0.85,
        listed=-0.4,
    ),
    hop=Hop(
        relevance=0.35,
        open_terms=4.23,
        all_terms=-4.42,
        open_share=2.92,
        length=-0.32,
        lead=1.37,
        anchor=1.51,
        depth=-0.21,
        spent=-2.1,
        named_anchor=2.21,
    ),
)

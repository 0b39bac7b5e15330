"""A checked query, with the forms of it that the stores search by."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from psirag_ops.arrays import Floats
from psirag_ops.errors import InputError
from psirag_ops.search.literacy import literacy
from psirag_ops.store.manifest import EncoderInfo
from psirag_ops.text.terms import terms

if TYPE_CHECKING:
    from psirag_ops.embed.encoder import Encoder

MAX_K = 1000
MAX_QUERY_CHARACTERS = 100_000
MAX_TERMS = 10_000
"""Distinct ones. Only a query of many thousand words, or Chinese characters, has more."""

_NOT_TEXT = re.compile("[\0\ud800-\udfff]")


def check_k(k: int) -> None:
    if isinstance(k, bool) or not hasattr(k, "__index__") or not 1 <= k <= MAX_K:
        raise InputError(f"k must be a whole number from 1 to {MAX_K:,}")


class Query:
    """The encoder is loaded only if `vector` is asked for."""

    def __init__(self, text: str, encoder: EncoderInfo) -> None:
        if not isinstance(text, str):
            raise InputError(f"a query must be text, not {type(text).__name__}")
        if len(text) > MAX_QUERY_CHARACTERS:
            raise InputError(f"the query has more than {MAX_QUERY_CHARACTERS:,} characters; shorten it")
        self.text = _NOT_TEXT.sub(" ", text).strip()
        if not self.text:
            raise InputError("the query is empty; say what to search for")
        self.terms = list(dict.fromkeys(terms(self.text)))[:MAX_TERMS]
        self._encoder = encoder
        self._vector: Floats | None = None

    @property
    def encoder(self) -> "Encoder":
        from psirag_ops.embed.encoder import query_encoder

        return query_encoder(self._encoder)

    @property
    def vector(self) -> Floats:
        # Not a cached_property: before Python 3.12 that holds one lock for all instances.
        if self._vector is None:
            self._vector = self.encoder.query(self.text)
        return self._vector

    @property
    def literacy(self) -> float:
        return literacy(self.encoder.tokenizer, self.text)

    @staticmethod
    def encode_together(queries: Sequence["Query"]) -> None:
        if queries:
            vectors = queries[0].encoder.queries([query.text for query in queries])
            for query, vector in zip(queries, vectors, strict=True):
                query._vector = vector

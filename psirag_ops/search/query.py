"""A checked query, with the forms of it that the stores search by."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from psirag_ops.arrays import Floats
from psirag_ops.errors import InputError
from psirag_ops.search.vocabulary import vocabulary_coverage
from psirag_ops.store.manifest import EncoderInfo
from psirag_ops.store.protocol import View
from psirag_ops.text.terms import terms

if TYPE_CHECKING:
    from psirag_ops.embed.encoder import Encoder

MAX_K = 1000
MAX_QUERY_CHARACTERS = 100_000
MAX_TERMS = 10_000
"""Distinct ones. Only a query of many thousand words, or Chinese characters, has more."""
MAX_KEY_TERMS = 256

_NOT_TEXT = re.compile("[\0\ud800-\udfff]")


def check_k(k: int) -> None:
    if isinstance(k, bool) or not hasattr(k, "__index__") or not 1 <= k <= MAX_K:
        raise InputError(f"k must be a whole number from 1 to {MAX_K:,}")


class Query:
    """The encoder is loaded only if `vector` is asked for."""

    def __init__(
        self, text: str, encoder: EncoderInfo, published: Callable[[], Path | None] = lambda: None
    ) -> None:
        if not isinstance(text, str):
            raise InputError(f"a query must be text, not {type(text).__name__}")
        if len(text) > MAX_QUERY_CHARACTERS:
            raise InputError(f"the query has more than {MAX_QUERY_CHARACTERS:,} characters; shorten it")
        self.text = _NOT_TEXT.sub(" ", text).strip()
        if not self.text:
            raise InputError("the query is empty; say what to search for")
        self.terms = list(dict.fromkeys(terms(self.text)))[:MAX_TERMS]
        half = MAX_KEY_TERMS // 2  # round a pasted text, the question stands first or last
        self.key_terms = self.terms[:half] + self.terms[half:][-half:]
        """Those that `auto` and `hybrid` rank by."""
        self._encoder, self._published = encoder, published
        self._vector: Floats | None = None

    @classmethod
    def of(cls, text: str, view: View) -> "Query":
        return cls(text, view.manifest.encoder, view.encoder_file)

    def reworded(self, text: str) -> "Query":
        return Query(text[:MAX_QUERY_CHARACTERS], self._encoder, self._published)

    @property
    def encoder(self) -> "Encoder":
        from psirag_ops.embed.encoder import query_encoder

        return query_encoder(self._encoder, self._published)

    @property
    def vector(self) -> Floats:
        # Not a cached_property: before Python 3.12 that holds one lock for all instances.
        if self._vector is None:
            self._vector = self.encoder.query(self.text)
        return self._vector

    @property
    def vocabulary_coverage(self) -> float:
        # A served model's own tokenizer is not at hand.
        return vocabulary_coverage(None if self._encoder.url else self.encoder.tokenizer, self.text)

    @staticmethod
    def encode_together(queries: Sequence["Query"]) -> None:
        if queries:
            vectors = queries[0].encoder.queries([query.text for query in queries])
            for query, vector in zip(queries, vectors, strict=True):
                query._vector = vector

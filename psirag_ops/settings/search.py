"""The `[search]` section."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from psirag_ops.settings.base import Section, override

Mode = Literal["auto", "dense", "tree", "bm25", "hybrid", "collapsed"]

_PAPER = {
    "mode": "hybrid",
    "vectors": "tree",
    "descent": "abstracts",
    "beam": 10,
    "candidates": 10,
    "fusion": "rrf",
    "reranker": "cross-encoder/ms-marco-MiniLM-L6-v2",
}


class SearchSettings(Section):
    mode: Mode = "auto"
    """The mode of a search that names none."""
    hops: int = Field(3, ge=0, le=3)
    """The most links that `auto` follows in a row."""
    candidates: int = Field(40, ge=1, le=1000)
    """Chunks that vector search and BM25 each bring to `hybrid` and `auto`."""
    vectors: Literal["dense", "tree"] = "dense"
    """The vector search inside `hybrid` and `auto`."""
    beam: int = Field(256, ge=1, le=10_000)
    """Nodes that a descent of the tree keeps in each layer."""
    descent: Literal["centroids", "abstracts"] = "centroids"
    """What a descent scores a node by: the mean of its children's vectors, or its abstract's own."""
    fusion: Literal["scores", "rrf"] = "scores"
    """How `hybrid` merges its two rankings: by the fitted match, or by reciprocal rank."""
    reranker: str | None = None
    """A sentence-transformers cross-encoder, by name or folder, that reorders the best results."""
    rerank: int = Field(20, ge=1, le=1000)
    """How many results the reranker reads."""
    preset: Literal["paper"] | None = None
    """`paper` gives the Ψ-RAG paper's retrieval settings to the keys that are not set."""

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, given: Any) -> Any:
        return _PAPER | given if isinstance(given, dict) and given.get("preset") == "paper" else given

    def changed(self, **changes: Any) -> Self:
        """A validated copy. A change that is None counts as not given."""
        # A preset that is asked for now outranks older settings, but for the choice of model.
        kept = self.model_dump(include={"reranker"}, exclude_unset=True) if changes.get("preset") else None
        return override(self if kept is None else self.model_validate(kept), changes)

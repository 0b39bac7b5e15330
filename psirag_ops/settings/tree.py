"""The `[tree]` section."""

from typing import Self

from pydantic import Field, model_validator

from psirag_ops.settings.base import Section


class TreeSettings(Section):
    max_children: int = Field(40, ge=2, le=1000)
    """The most children that a node may have, the root included."""
    max_child_tokens: int = Field(5000, ge=256)
    """The most encoder tokens in one node's children. The default suits a model context of 8,192."""
    abstract_tokens: int = Field(200, ge=32, le=4096)
    """The cap on an abstract, in encoder tokens. The tree's shape counts every abstract at this size."""
    group_documents: bool = True
    """Keep the chunks of a document that has several under a node of its own."""
    exact_up_to: int | None = Field(None, ge=0)
    """The most chunks in one tree for which every pair is compared. Above it, pairs are approximate.
    By default a million, or ten million with a CUDA device."""
    seed: int = Field(0, ge=0, lt=2**32)
    """Seeds RAPTOR's clustering. The Ψ builder draws nothing at random."""
    raptor_cluster_tokens: int = Field(3500, ge=256)
    """RAPTOR clusters again any cluster with more tokens than this, or than `max_child_tokens`."""
    raptor_max_layers: int = Field(5, ge=1, le=32)
    """The most layers of abstracts that RAPTOR clusters; what is left then is joined under one root."""

    @model_validator(mode="after")
    def _two_abstracts_fit(self) -> Self:
        if self.max_child_tokens < 2 * self.abstract_tokens:
            raise ValueError(
                "max_child_tokens must be at least twice abstract_tokens, or no layer could shrink"
            )
        return self

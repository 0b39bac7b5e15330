"""What a version says about itself. It holds counts and settings, never document text or names."""

from datetime import datetime

import orjson
from pydantic import BaseModel, ConfigDict

from psirag_ops.errors import PsiragError

FORMAT = 1


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class EncoderInfo(Record):
    """Enough to load the same encoder again."""

    model: str
    revision: str
    """The hub's commit, or a digest of the model's folder."""
    dimensions: int
    max_tokens: int
    query_prompt: str
    document_prompt: str


class Changes(Record):
    """Documents, against the previous version."""

    added: int = 0
    changed: int = 0
    deleted: int = 0


class Usage(Record):
    """Work that a run did, and did not find in a cache."""

    embedded: int = 0
    abstracted: int = 0
    fallbacks: int = 0
    """Nodes that the model kept failing on, which have an extractive abstract for now."""
    prompt_tokens: int = 0
    completion_tokens: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(**{name: count + getattr(other, name) for name, count in self})


class Manifest(Record):
    format: int = FORMAT
    version: int
    previous: int | None
    """The version that a rollback returns to."""
    run: str
    created: datetime
    fingerprint: str
    """Digest of the documents, their readers and the settings that shape the index."""
    encoder: EncoderInfo
    builder: str
    writer: str
    partition_by: str | None
    documents: int
    chunks: int
    layers: tuple[int, ...]
    """Nodes per layer. Layer 0 counts distinct chunk texts."""
    changes: Changes
    usage: Usage
    mirrored: bool = False
    """Whether it was also published to Postgres and OpenSearch."""

    @property
    def leaves(self) -> int:
        return sum(self.layers[:1])

    @property
    def abstracts(self) -> int:
        return sum(self.layers[1:])

    @classmethod
    def parse(cls, stored: bytes | str) -> "Manifest":
        fields = orjson.loads(stored)
        if fields["format"] > FORMAT:
            raise PsiragError(
                f"the index has format {fields['format']}, and this release reads formats up to {FORMAT}; "
                "upgrade psirag-ops"
            )
        return cls.model_validate(fields)


class Status(Record):
    live: int
    refreshed: datetime
    """When a run last found the live version equal to the source, or made it so."""
    versions: tuple[Manifest, ...]
    """Those still kept, oldest first."""

    @property
    def manifest(self) -> Manifest:
        return next(manifest for manifest in self.versions if manifest.version == self.live)

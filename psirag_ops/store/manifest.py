"""What a version says about itself. It holds counts and settings, never document text."""

from datetime import datetime
from typing import Any

import orjson
from pydantic import BaseModel, ConfigDict

from psirag_ops.errors import PsiragError

FORMAT = 2


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class EncoderInfo(Frozen):
    """Enough to load the same encoder again."""

    model: str
    revision: str
    """The hub's commit, or a digest of the model's folder."""
    dimensions: int
    max_tokens: int
    query_prompt: str
    document_prompt: str
    url: str | None = None
    """Where it is served, if it does not run in this process."""
    cut_bytes: int | None = None
    """A served model that cuts texts silently reads any text of this many bytes whole."""
    probe: tuple[float, ...] = ()
    """A served model's vector for a fixed text, which shows when the model behind `url` has changed."""


class Changes(Frozen):
    """Documents, against the previous version."""

    added: int = 0
    changed: int = 0
    deleted: int = 0


class Usage(Frozen):
    """Work that a run did, and did not find in a cache."""

    embedded: int = 0
    abstracted: int = 0
    fallbacks: int = 0
    """Nodes that the model kept failing on, which have an extractive abstract for now."""
    prompt_tokens: int = 0
    completion_tokens: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(**{name: count + getattr(other, name) for name, count in self})


class Definition(Frozen):
    """The settings that made a version, from which a run with no settings file starts."""

    settings: dict[str, Any]
    """Only those that were given or chosen, and no secret."""
    secrets: tuple[str, ...] = ()
    """The names of the settings that held one."""
    former_readers: tuple[dict[str, tuple[str, ...]], ...] = ()
    """Earlier tables of readers patterns. They go on restricting until the operator confirms the change."""
    unmatched: tuple[str, ...] = ()
    """Readers patterns that the operator has confirmed to match no document."""


class Manifest(Frozen):
    format: int = FORMAT
    version: int
    previous: int | None
    """The version that a rollback returns to."""
    run: str
    created: datetime
    fingerprint: str
    """Digest of the documents, their readers and the settings that shape the index."""
    settings_hash: str = ""
    """Digest of those settings alone."""
    rows: str = ""
    """Digest of the keys of all its rows."""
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
    """Format 1 only: whether the folder's version was also published to Postgres and OpenSearch."""
    corpus: str = ""
    """Identifies the work folder that published it. Format 1 has none."""
    definition: Definition | None = None
    """Format 1 has none. It names paths and groups, so it is for operators only."""
    ranker: dict[str, float] | None = None
    """The weights that `psirag tune` fitted to this corpus."""
    encoder_file: str | None = None
    """The name under which the store keeps the converted encoder."""
    changes_file: str | None = None
    skipped_file: str | None = None
    """Likewise for the two lists of `store.journal`, if they have entries."""
    rolled_back: int | None = None
    """The version that this one replaced in a rollback. Its changes are then against that one."""

    @property
    def files(self) -> set[str]:
        return set(filter(None, [self.encoder_file, self.changes_file, self.skipped_file]))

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


class Status(Frozen):
    live: int
    refreshed: datetime
    """When a run last found the live version equal to the source, or made it so."""
    versions: tuple[Manifest, ...]
    """Those still kept, oldest first."""

    @property
    def manifest(self) -> Manifest:
        return next(manifest for manifest in self.versions if manifest.version == self.live)

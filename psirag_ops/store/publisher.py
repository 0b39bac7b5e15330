"""What a run needs of the store that it publishes to."""

from collections.abc import Collection, Mapping
from contextlib import AbstractContextManager
from datetime import datetime
from typing import Protocol

import pyarrow as pa

from psirag_ops.store.manifest import Manifest, Status
from psirag_ops.store.protocol import View
from psirag_ops.store.rows import Rows

OVERTAKEN = "another run has published since this one began; run it again"


class Publisher(Protocol):
    """Writes aside, then moves one pointer. Every step may be killed and run again."""

    def status(self) -> Status | None:
        """None until a version is live. Lists only versions that have been live."""

    def stage(self, manifest: Manifest, rows: Rows) -> None:
        """Store a version, numbered above all in `status`, unseen by queries. Clears unfinished ones."""

    def counts(self, version: int) -> Mapping[str, int]:
        """Nodes that each part of the store really holds for `version`, by the part's name."""

    def verify(self, version: int, *, thorough: bool) -> list[str]:
        """What is damaged in a kept version. Every refresh asks, so only `thorough` may take long.

        The next `stage` relies on nothing that was found damaged: it asks for those rows again.
        """

    def view(self, version: int) -> AbstractContextManager[View]:
        """The operator's view of a staged or kept version."""

    def documents(self, version: int) -> pa.Table:
        """DOCUMENTS of a kept version, for when the work folder has lost its copy."""

    def save(self, name: str, content: bytes) -> None:
        """Keep a file for as long as a kept version's manifest names it. Call it just before `switch`."""

    def switch(self, manifest: Manifest, *, expected: int | None, refreshed: datetime) -> None:
        """Make a staged or kept version live; `ConflictError` unless `expected` is live now.

        `manifest` replaces the stored one, so this also amends the live version's, and queries see that.
        """

    def retain(self, versions: Collection[int], *, erase: bool = False) -> None:
        """Remove every version but these and the live one. With `erase`, one that a query still reads is
        waited for, or else `ConflictError` is raised."""

    def drop(self) -> None:
        """Remove the whole corpus. Nothing else may be called afterwards."""

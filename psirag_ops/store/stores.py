"""A work folder and its servers, published to as one.

The folder always holds every version. The servers are switched first, so the folder's pointer moves
only when both have the version, and a run that was killed between the two is noticed and repeated.
"""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

from psirag_ops.errors import ConflictError
from psirag_ops.store.embedded import EmbeddedPublisher
from psirag_ops.store.manifest import Manifest
from psirag_ops.store.nodes import Parts
from psirag_ops.store.protocol import OVERTAKEN, Publisher


@dataclass(frozen=True)
class Stores:
    folder: EmbeddedPublisher
    servers: Publisher | None

    @property
    def _all(self) -> list[Publisher]:
        return [self.servers, self.folder] if self.servers else [self.folder]

    def served(self) -> Manifest | None:
        """What is live on the servers."""
        status = self.servers.status() if self.servers else None
        return status.manifest if status else None

    def next_version(self) -> int:
        statuses = filter(None, (store.status() for store in self._all))
        return 1 + max((each.version for status in statuses for each in status.versions), default=0)

    def hold(self, manifest: Manifest) -> bool:
        """Whether every store keeps this very version, whole."""
        statuses = [store.status() for store in self._all]
        listed = all(status and manifest in status.versions for status in statuses)
        return listed and set(self.counts(manifest.version).values()) == {sum(manifest.layers)}

    def stage(self, manifest: Manifest, nodes: Parts) -> None:
        self.folder.stage(manifest, nodes)
        del nodes  # the folder's copy is mapped, so the system can drop its pages
        if self.servers:
            self.servers.stage(manifest, self.folder.load(manifest.version))

    def counts(self, version: int) -> dict[str, int]:
        return {part: count for store in self._all for part, count in store.counts(version).items()}

    def switch(self, version: int, *, expected: int | None, refreshed: datetime) -> None:
        """`expected` is the folder's live version; the servers' cannot move while they are open here."""
        status = self.folder.status()
        if (status.live if status else None) != expected:
            raise ConflictError(OVERTAKEN)
        if self.servers:
            served = self.served()
            self.servers.switch(version, expected=served.version if served else None, refreshed=refreshed)
        self.folder.switch(version, expected=expected, refreshed=refreshed)

    def retain(self, versions: Collection[int]) -> None:
        for store in self._all:
            store.retain(versions)

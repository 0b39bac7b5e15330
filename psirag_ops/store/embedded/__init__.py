"""The store that needs no server: one folder of memory-mapped files for each version."""

from psirag_ops.store.embedded.publisher import EmbeddedPublisher
from psirag_ops.store.embedded.store import EmbeddedStore

__all__ = ["EmbeddedPublisher", "EmbeddedStore"]

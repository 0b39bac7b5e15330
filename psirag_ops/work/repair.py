"""Verifying every cache, and removing what is damaged, so that the next run makes just that again."""

import pyarrow as pa

from psirag_ops.folder import Folder
from psirag_ops.keys import digest
from psirag_ops.store.nodes import abstract_text
from psirag_ops.work.cache import Cache


def salvage_caches(work: Folder) -> list[str]:
    """Returns the damaged files. Only the lease's holder may."""
    caches = (Cache.found_in(work / "cache" / name) for name in (work / "cache").names())
    return [path for cache in caches for path in cache.salvage(matches_keys)]


def matches_keys(rows: pa.Table) -> bool:
    """Whether each text is the one that its key was made from. Format 1 has no other checksum."""
    if "text_key" not in rows.column_names:
        return True
    texts = rows["text"].to_pylist()
    if "keywords" in rows.column_names:
        texts = list(map(abstract_text, texts, rows["keywords"].to_pylist()))
    return list(map(digest, texts)) == list(rows["text_key"].to_pylist())

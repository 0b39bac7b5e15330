"""Each distinct text's BM25 terms and link keys, computed once."""

from collections.abc import Sequence

import pyarrow as pa

from psirag_ops.keys import digest
from psirag_ops.store.nodes import NODES
from psirag_ops.text import links, terms
from psirag_ops.work.cache import Cache

WORDS = pa.schema([("key", pa.string()), NODES.field("terms"), NODES.field("links")])
VERSIONS = (str(terms.VERSION), str(links.VERSION))


def analyze(cache: Cache, texts: Sequence[str], *, linked: bool = True) -> None:
    """Store the words of `texts`, each under its text key."""
    columns = [
        [digest(text) for text in texts],
        [" ".join(terms.terms(text, keep_stop_words=True)) for text in texts],
        [links.text_keys(text) if linked else [] for text in texts],
    ]
    cache.put(pa.table(columns, schema=WORDS))

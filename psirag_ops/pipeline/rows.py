"""The engine's tasks that assemble rows of NODES from the caches, and check them against their keys."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

import orjson
import pyarrow as pa

from psirag_ops.abstract import labels
from psirag_ops.arrays import to_column
from psirag_ops.errors import DamagedError
from psirag_ops.keys import digest
from psirag_ops.store import scope
from psirag_ops.store.manifest import FORMAT
from psirag_ops.store.nodes import abstract_text
from psirag_ops.store.rows import NODES, OCCURRENCE
from psirag_ops.store.scope import Facets, any_readers
from psirag_ops.text import links, terms
from psirag_ops.work.cache import Cache, chunk_texts
from psirag_ops.work.vectors import VectorCache

ROW_VERSIONS = f"{FORMAT} {terms.VERSION} {links.VERSION} {scope.VERSION} {labels.VERSION}"
"""Changes when the same documents would give other rows."""

_NAMING_DOCUMENTS = 8  # of a chunk's documents, those whose file names become its terms
_Row = dict[str, Any]


class Places(NamedTuple):
    """Where some leaves occur."""

    counts: Sequence[int]
    """For each leaf."""
    occurrences: pa.Table
    """OCCURRENCE, and whether the document begins there, as `first`."""
    documents: pa.Table
    """STORED_DOCUMENTS, of each document among them."""

    def by_leaf(self) -> Iterator[tuple[list[_Row], list[Facets]]]:
        """Each leaf's occurrences, and the facets of their documents."""
        columns = (self.documents[name].to_pylist() for name in ("key", "id", "title", "source", "metadata"))
        facets = {
            key: Facets.of(name, title, source, orjson.loads(stored))
            for key, name, title, source, stored in zip(*columns, strict=True)
        }
        rows = iter(self.occurrences.to_pylist())
        for count in self.counts:
            own = list(islice(rows, count))
            yield own, [facets[key] for key in {place["document"] for place in own}]


def chunk_rows(chunks: Cache, vectors: VectorCache, task: tuple[pa.Table, Places]) -> pa.Table:
    """NODES and a `vector`, for leaves with their `key` and `root`."""
    leaves, places = task
    rows, texts = [], chunk_texts(chunks, leaves).to_pylist()
    for leaf, text, (own, facets) in zip(leaves.to_pylist(), texts, places.by_leaf(), strict=True):
        if digest(text) != leaf["text_key"]:
            raise DamagedError(str(chunks.folder))
        readers = any_readers(place["readers"] for place in own)
        # A rank must not betray the name of a document that some reader of the chunk cannot see.
        open_ = [place for place in own if place["readers"] == readers]
        names = {(place["document_id"], place["title"], place["source"], place["first"]) for place in open_}
        paths = list(dict.fromkeys((place["document_id"], place["source"]) for place in open_))
        named = dict.fromkeys(
            term for path in paths[:_NAMING_DOCUMENTS] for term in links.document_terms(*path)
        )
        rows.append(
            leaf
            | {"layer": 0, "text": text, "keywords": [], "size": 1, "children": []}
            | scope_columns([] if readers is None else [readers], Facets.of_any(facets))
            | {
                "occurrences": [{name: place[name] for name in OCCURRENCE.names} for place in own],
                "terms": " ".join([*terms.terms(text, keep_stop_words=True), *named]),
                "links": sorted({*links.text_keys(text), *chain(*(links.document_keys(*n) for n in names))}),
            }
        )
    return pa.Table.from_pylist(rows, NODES).append_column(
        "vector", to_column(vectors.load(leaves["text_key"]))
    )


def abstract_rows(vectors: VectorCache | None, centroids: VectorCache, nodes: pa.Table) -> pa.Table:
    """NODES, a `vector` and a `centroid`, for abstracts that come with their `label`.

    Without `vectors`, each one's centroid is its vector too.
    """
    rows = nodes.to_pylist()
    for row in rows:
        if digest(abstract_text(row["text"], row["keywords"])) != row["text_key"]:
            raise DamagedError(f"the abstract {row['id']}")
        keywords = labels.labelled(row["label"], row["keywords"])
        found = terms.terms(abstract_text(row["text"], keywords), keep_stop_words=True)
        row |= {"keywords": keywords, "occurrences": [], "links": [], "terms": " ".join(found)}
    means = to_column(centroids.load(nodes["id"]))
    own = to_column(vectors.load(nodes["text_key"])) if vectors else means
    return pa.Table.from_pylist(rows, NODES).append_column("vector", own).append_column("centroid", means)


def scope_columns(audiences: Iterable[Sequence[str]], facets: Facets) -> Mapping[str, Any]:
    bounds = [(field, *ends) for field, ends in sorted(facets.bounds.items())]
    return {"audiences": sorted(audiences), "tags": sorted(facets.tags), "bounds": bounds}

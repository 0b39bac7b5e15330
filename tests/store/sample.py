"""Versions made by hand, and the slow, obvious answer to each question that a store can be asked."""

import math
import random
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property

import numpy as np
import orjson
import pyarrow as pa

from psirag_ops.keys import digest, hash63
from psirag_ops.store.manifest import Changes, EncoderInfo, Manifest, Usage
from psirag_ops.store.rows import NODES, STORED_DOCUMENTS, Nodes
from psirag_ops.store.scope import Facets

NOW = datetime(2025, 3, 1, 12, tzinfo=UTC)
WORDS = [f"w{number}" for number in range(40)]
EVERYWHERE = 7
"""A link key of every chunk."""


@dataclass(frozen=True)
class Chunk:
    number: int
    """Places it in the tree: four numbers share a parent."""
    text: str
    readers: list | None = None
    metadata: dict = field(default_factory=dict)
    links: tuple = ()


def chunks(numbers, edition=""):
    """Every fifth run of eight is restricted in some way, and the rest are public."""
    made = []
    for number in numbers:
        rng = random.Random(number)
        words = rng.choices(WORDS, [1 / (rank + 1) for rank in range(len(WORDS))], k=rng.randint(3, 20))
        restricted = number // 8 % 5 == 4
        readers = (
            rng.choice([["hr"], ["hr"], ["hr", "legal"], ["legal"], None, None, []]) if restricted else None
        )
        metadata = {"team": f"t{number // 16 % 3}", "size": number - 20, "mark": number % 1000}
        links = (EVERYWHERE, 100 + number // 6, 10**18 + number)
        made.append(Chunk(number, " ".join([*words, f"only{number}{edition}"]), readers, metadata, links))
    return made


def unit(seed, dimensions):
    vector = np.random.default_rng(int(digest(seed), 16)).normal(size=dimensions)
    return (vector / np.linalg.norm(vector)).astype(np.float32)


class Sample:
    def __init__(self, chunks, dimensions=16, encoder_file=None):
        self.dimensions, self.encoder_file, self.documents = dimensions, encoder_file, {}
        self.rows, self.vectors, self.centroids, self.facets = {}, {}, {}, {}
        level = {chunk.number: self._leaf(chunk) for chunk in chunks}
        for layer in (1, 2, 3):
            families = defaultdict(list)
            for number, name in level.items():
                families[number // 4].append(name)
            if layer == 1 and 1 in families and 0 in level:
                families[1].append(level[0])  # a second parent, as RAPTOR gives
            level = {number: self._abstract(layer, sorted(names)) for number, names in families.items()}
        self.rows = dict(sorted(self.rows.items(), key=lambda item: (item[1]["layer"], item[0])))

    def _leaf(self, chunk):
        source = f"{chunk.number}.txt"
        place = {"document_id": source, "title": "", "source": source, "start": 0, "end": len(chunk.text)}
        name, metadata = digest(chunk.text), orjson.dumps(chunk.metadata).decode()
        document = {"id": source, "source": source, "content": name, "title": "", "metadata": metadata}
        document |= {"readers": chunk.readers, "own": True}
        self.documents[source] = document | {"key": hash63(str(document))}
        place |= {"section": "", "page": None, "readers": chunk.readers}
        place["document"] = self.documents[source]["key"]
        self.centroids[name] = unit(name, self.dimensions)
        self.facets[name] = Facets.of(source, "", source, chunk.metadata)
        audiences = [] if chunk.readers is None else [sorted(chunk.readers)]
        return self._add(name, 0, chunk.text, audiences, occurrences=[place], links=sorted(chunk.links))

    def _abstract(self, layer, children):
        name, rows = digest(*children), [self.rows[child] for child in children]
        mean = np.mean([self.centroids[child] for child in children], axis=0)
        self.centroids[name] = mean / np.linalg.norm(mean)
        facets = [self.facets[child] for child in children]
        bounds = {
            key: (min(of.bounds[key][0] for of in facets), max(of.bounds[key][1] for of in facets))
            for key in facets[0].bounds
            if all(key in of.bounds for of in facets)
        }
        self.facets[name] = Facets(frozenset.intersection(*(of.tags for of in facets)), bounds)
        audiences = sorted({tuple(audience) for row in rows for audience in row["audiences"]})
        text = " ".join(word for row in rows for word in row["text"].split()[-2:])
        size = sum(row["size"] for row in rows)
        own = {"children": children, "keywords": text.split()[:2], "writer": "extractive", "size": size}
        return self._add(name, layer, text, audiences, **own)

    def _add(self, name, layer, text, audiences, **own):
        facets = self.facets[name]
        bounds = [
            {"field": key, "at_least": a, "at_most": b} for key, (a, b) in sorted(facets.bounds.items())
        ]
        self.vectors[name] = unit(name, self.dimensions)
        self.rows[name] = {
            **{"id": name, "layer": layer, "text": text, "keywords": [], "writer": None, "size": 1},
            **{"children": [], "occurrences": [], "audiences": audiences, "tags": sorted(facets.tags)},
            **{"bounds": bounds, "terms": " ".join(text.replace("\0", " ").split()), "links": [], **own},
        }
        return name

    @cached_property
    def nodes(self):
        """Change `vectors` before asking for this."""
        children = {child for row in self.rows.values() for child in row["children"]}
        rows = [row | {"root": name not in children} for name, row in self.rows.items()]
        vectors, centroids = (
            np.array([(of if row["layer"] else self.vectors)[row["id"]] for row in rows], np.float32)
            for of in (self.vectors, self.centroids)
        )
        for row, vector in zip(rows, vectors, strict=True):
            row["key"] = hash63(f"{row}{vector.tobytes().hex()}")
        shape = len(rows), self.dimensions
        return Nodes(pa.Table.from_pylist(rows, NODES), vectors.reshape(shape), centroids.reshape(shape))

    def stored(self):
        return Stored(self)

    def manifest(self, version):
        layers = Counter(row["layer"] for row in self.rows.values())
        prompts = {"query_prompt": "", "document_prompt": ""}
        return Manifest(
            **{"version": version, "previous": None, "run": "run", "created": NOW, "fingerprint": "f"},
            encoder=EncoderInfo(
                model="m", revision="r", dimensions=self.dimensions, max_tokens=64, **prompts
            ),
            **{"builder": "psi", "writer": "extractive", "partition_by": None},
            **{"documents": layers[0], "chunks": layers[0], "layers": tuple(layers.values())},
            **{"changes": Changes(), "usage": Usage(), "rows": str(hash63(str(self.rows)))},
            encoder_file=self.encoder_file and self.encoder_file.name,
        )

    def stage(self, publisher, version):
        """Returns the rows, which have counted what the store asked for."""
        publisher.stage(self.manifest(version), rows := self.stored())
        return rows

    def switch(self, publisher, version, expected, refreshed=NOW):
        publisher.switch(self.manifest(version), expected=expected, refreshed=refreshed)

    def publish(self, publisher, version):
        status = publisher.status()
        self.stage(publisher, version)
        assert set(publisher.counts(version).values()) == {len(self.rows)}
        self.switch(publisher, version, status and status.live)
        return self

    def visible(self, scope, kind=None):
        return [
            name
            for name, row in self.rows.items()
            if kind in (None, "abstracts" if row["layer"] else "chunks")
            and all(map(scope.can_read, row["audiences"]))
            and all(map(self.facets[name].satisfy, scope.conditions))
        ]

    def cosines(self, scope, vector, kind="chunks"):
        return {name: float(self.vectors[name] @ vector) for name in self.visible(scope, kind)}

    def bm25(self, scope, terms, kind="chunks"):
        """Lucene's formula. The statistics are of the whole kind, whatever the scope."""
        texts = {
            name: Counter(row["terms"].split())
            for name, row in self.rows.items()
            if bool(row["layer"]) == (kind == "abstracts")
        }
        holders = Counter(term for counts in texts.values() for term in counts)
        average, wanted = np.mean([counts.total() for counts in texts.values()]), set(terms)
        scores = Counter()
        for name in self.visible(scope, kind):
            for term in wanted & texts[name].keys():
                rarity = math.log(1 + (len(texts) - holders[term] + 0.5) / (holders[term] + 0.5))
                count, length = texts[name][term], texts[name].total()
                scores[name] += rarity * count / (count + 1.2 * (0.25 + 0.75 * length / average))
        return scores


class Stored:
    """A sample as `store.rows.Rows`. Its batches are small and in reverse order, which a store must allow."""

    def __init__(self, sample):
        self._nodes, self.encoder_file = sample.nodes, sample.encoder_file
        self._documents = pa.Table.from_pylist(list(sample.documents.values()), STORED_DOCUMENTS).sort_by(
            "id"
        )
        self.keys, self.document_keys = (
            table["key"].to_numpy() for table in (self._nodes.table, self._documents)
        )
        self.asked = Counter()

    def nodes(self, wanted):
        for places in self._batches("nodes", wanted):
            yield Nodes(self._nodes.table.take(places), *(each[places] for each in self._nodes[1:]))

    def documents(self, wanted):
        return map(self._documents.take, self._batches("documents", wanted))

    def sample(self):
        return self._nodes.vectors[self._nodes.table["layer"].to_numpy() == 0][:10_000]

    def _batches(self, what, wanted):
        places = np.flatnonzero(wanted)[::-1].copy()
        self.asked[what] += len(places)
        return [part for part in np.array_split(places, 3) if len(part)]


def ids(view, refs):
    nodes = view.nodes([int(ref) for ref in refs])
    return [nodes[ref].id for ref in refs]


def assert_shows(view, sample, scope):
    """Every part of the store gives this view all of the sample and nothing else."""
    assert [node.id for node in view.scan()] == sample.visible(scope)
    leaves, query = sample.visible(scope, "chunks"), unit("query", sample.dimensions)
    assert sorted(ids(view, view.nearest(query, len(leaves) + 10).refs)) == leaves
    assert sorted(ids(view, view.matching(WORDS, len(leaves) + 10).refs)) == leaves
    assert sorted(ids(view, view.linked({EVERYWHERE: 10_000}).get(EVERYWHERE, []))) == leaves

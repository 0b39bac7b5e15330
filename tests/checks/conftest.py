"""A small, sound run written out by hand, so that a test can spoil any one row of it."""

from importlib.util import find_spec
from types import SimpleNamespace

import pyarrow as pa
import pytest

from psirag_ops.checks import gx
from psirag_ops.engine.local import LocalEngine
from psirag_ops.folder import Folder
from psirag_ops.keys import digest
from psirag_ops.pipeline.run import Run
from psirag_ops.progress import Progress
from psirag_ops.settings.load import Settings
from psirag_ops.store.manifest import EncoderInfo
from psirag_ops.tables import ABSTRACTS, CHUNKS, DOCUMENTS, LEAVES, TREE
from psirag_ops.work.cache import Cache
from psirag_ops.work.vectors import VectorCache
from tests.support.require import require

ENCODER = EncoderInfo(
    model="m", revision="r", dimensions=2, max_tokens=300, query_prompt="", document_prompt=""
)


@pytest.fixture(params=["Great Expectations", "Arrow"])
def evaluator(request, monkeypatch):
    if request.param == "Arrow":
        monkeypatch.setattr(gx, "installed", lambda: False)
    else:
        require(find_spec("great_expectations"), "the checks extra is not installed")
    return request.param


@pytest.fixture
def rows():
    """Five chunks. Partition `a` is root(x(l0, l1), y(l2, l3)); partition `b` is the leaf l4 alone."""
    five = range(5)
    nodes = {"x": (1, ["l0", "l1"]), "y": (1, ["l2", "l3"]), "root": (2, ["x", "y"])}
    text = "Confidential words about Ada in 1815."
    return SimpleNamespace(
        documents=[{"id": f"doc{i}", "content": f"c{i}"} for i in five],
        chunks=[
            {"key": f"c{i}", "start": 0, "end": len(text), "text": text, "text_key": f"t{i}", "tokens": 9}
            for i in five
        ],
        leaves=[
            {"id": f"l{i}", "partition": "ab"[i // 4], "text_key": f"t{i}", "tokens": 9, "content": f"c{i}"}
            for i in five
        ],
        tree=[
            {"id": node, "layer": layer, "partition": "a", "children": children}
            for node, (layer, children) in nodes.items()
        ],
        abstracts=[
            {"id": node, "text": text, "keywords": [], "writer": "extractive", "text_key": f"t{node}"}
            for node in nodes
        ],
        vectors={f"t{name}": [0.6, 0.8] for name in [*five, *nodes]},
    )


def table_of(rows, schema):
    """With each short name of a key replaced by its digest."""
    keys = ("key", "content", "text_key")
    return pa.Table.from_pylist(
        [row | {key: digest(row[key]) for key in keys if key in row} for row in rows], schema
    )


@pytest.fixture
def run_of(tmp_path):
    def run_of(rows, **settings):
        settings = Settings(tree={"max_children": 3, "max_child_tokens": 600}, llm={"model": "m"}, **settings)
        run = Run("r1", Folder.at(tmp_path), settings, LocalEngine(), Progress(quiet=True), None)
        vars(run)["encoder"] = ENCODER
        schemas = {"documents": DOCUMENTS, "leaves": LEAVES, "tree": TREE, "abstracts": ABSTRACTS}
        for name, schema in schemas.items():
            run.folder.write_table(f"{name}.parquet", table_of(getattr(rows, name), schema))
        run.chunks.put(table_of(rows.chunks, CHUNKS))
        for key, vector in rows.vectors.items():
            schema = VectorCache.schema(len(vector))
            Cache(run.vectors.cache.folder, schema).put(pa.table([[digest(key)], [vector]], schema=schema))
        return run

    return run_of

"""A folder of files, scanned again and again by the real first stage, with no encoder."""

import json
from dataclasses import dataclass
from types import SimpleNamespace

import pytest


@dataclass
class Scanned:
    documents: dict
    """By id, each with its text, pages and parsed metadata."""
    skipped: dict
    """Each reason, by source."""

    def column(self, name):
        return {document.id: getattr(document, name) for document in self.documents.values()}


class Source:
    def __init__(self, root):
        self.folder = root / "source"
        self.folder.mkdir()
        self.work = root / "index"
        self.run = None

    def write(self, name, content):
        """`content` is bytes, text, or a list of records for JSON Lines."""
        if isinstance(content, list):
            content = "".join(f"{r if isinstance(r, str) else json.dumps(r)}\n" for r in content)
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def scan(self, source=None, *, confirmed=False, **read):
        """As if the previous scan had been published."""
        from psirag_ops.engine.local import LocalEngine
        from psirag_ops.folder import Folder
        from psirag_ops.pipeline import scan
        from psirag_ops.pipeline.run import Run
        from psirag_ops.progress import Progress
        from psirag_ops.settings.load import load_settings

        live = SimpleNamespace(run=self.run.id) if self.run else None
        name = str(int(self.run.id) + 1 if self.run else 0)
        settings = load_settings(source=str(source or self.folder), read=read)
        run = Run(name, Folder.at(self.work), settings, LocalEngine(), Progress(quiet=True), live, confirmed)
        scan.scan(run)
        self.run = run
        rows = run.folder.read_table("documents.parquet").to_pylist()
        texts = {row["key"]: row for row in run.texts.get([r["content"] for r in rows]).to_pylist()}
        documents = {
            row["id"]: SimpleNamespace(
                **row | texts[row["content"]] | {"metadata": json.loads(row["metadata"])}
            )
            for row in rows
        }
        assert list(documents) == sorted(row["id"] for row in rows)
        skipped = run.folder.read_table("skipped.parquet").to_pylist()
        return Scanned(documents, {row["source"]: row["reason"] for row in skipped})

    def read(self, name, content, **read):
        """What one file gives by itself."""
        self.run = None
        return self.scan(self.write(name, content), **read)


@pytest.fixture
def files(tmp_path):
    return Source(tmp_path)

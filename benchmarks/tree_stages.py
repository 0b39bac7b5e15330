"""What the tree's benchmarks share: an index's leaves and vectors, and the shape stages run apart from it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from benchmarks.common import timed
from psirag_ops.engine.local import LocalEngine
from psirag_ops.folder import Folder
from psirag_ops.pipeline import shape
from psirag_ops.pipeline.run import Run
from psirag_ops.progress import Progress
from psirag_ops.settings.load import load_settings
from psirag_ops.store.home import Home


@dataclass(frozen=True)
class AsideRun(Run):
    """Reads an index's caches, and writes elsewhere."""

    here: Folder | None = None
    earlier: Folder | None = None

    @property
    def folder(self) -> Folder:
        assert self.here
        return self.here

    @property
    def previous(self) -> Folder | None:
        return self.earlier


@dataclass(frozen=True)
class Shaped:
    seconds: float
    folder: Folder

    def table(self, name: str) -> pa.Table:
        return self.folder.read_table(f"{name}.parquet")


class Embedded:
    """An index's chunks and their vectors."""

    def __init__(self, index: Path) -> None:
        self.work = Folder.at(index)
        self.live = Home.read(self.work).last
        self.folder = self.work / "runs" / self.live.run
        self.leaves = self.folder.read_table("leaves.parquet")

    def run(self, here: Folder | None = None, before: Folder | None = None, **tree: Any) -> Run:
        settings = load_settings(embed={"model": self.live.encoder.model}, tree=tree)
        basics = ("benchmark", self.work, settings, LocalEngine(), Progress(quiet=True), None)
        return AsideRun(*basics, here=here or self.folder, earlier=before)

    def shape(self, leaves: pa.Table, folder: Path, after: Shaped | None = None, **tree: Any) -> Shaped:
        """The pairs and tree stages, with their reading and writing."""
        run = self.run(Folder.at(folder), after.folder if after else None, **tree)
        run.folder.write_table("leaves.parquet", leaves)
        return Shaped(timed(lambda: (shape.pairs(run), shape.tree(run)))[0], run.folder)

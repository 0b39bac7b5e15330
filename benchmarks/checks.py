"""What the checks add to a refresh, with Great Expectations and with the Arrow evaluator."""

import shutil
from functools import partial
from typing import get_args
from unittest.mock import patch

from benchmarks.common import encoder_for, indexed, parser, print_table, timed
from psirag_ops import Index
from psirag_ops.checks import gx
from psirag_ops.engine.local import LocalEngine
from psirag_ops.folder import Folder
from psirag_ops.pipeline.checks import Stage, check, check_stores, quality
from psirag_ops.pipeline.run import Run
from psirag_ops.progress import Progress
from psirag_ops.settings.load import load_settings


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--sets", nargs="+", default=["2wiki", "wiki-100k"])
    args = arguments.parse_args()
    import pandas  # noqa: F401 - a refresh has it loaded already

    print(f"Importing Great Expectations: {timed(gx.version)[0]:.1f} s\n")
    rows = []
    for name in args.sets:
        folder = indexed(args, name)
        with Index.open(folder) as index:
            live = index.status().manifest
        settings = load_settings(index=str(folder), embed={"model": encoder_for(name)})
        run = Run("benchmark", Folder.at(folder), settings, LocalEngine(), Progress(quiet=True), None)
        shutil.copytree(folder / "runs" / live.run, run.folder.path, dirs_exist_ok=True)
        steps = [partial(check, run, stage) for stage in get_args(Stage)]
        steps += [partial(check_stores, run, 1, {"store": 1}), partial(quality, run)]
        for evaluator, installed in ("Great Expectations", True), ("Arrow", False):
            with patch.object(gx, "installed", return_value=installed):
                seconds = [timed(step)[0] for step in steps]
            rows.append(
                [name, f"{live.chunks:,}", evaluator, *(f"{s:.2f}" for s in [*seconds, sum(seconds)])]
            )
        run.folder.clear()
    print_table(["corpus", "chunks", "evaluator", *get_args(Stage), "stores", "quality", "total s"], rows)


if __name__ == "__main__":
    main()

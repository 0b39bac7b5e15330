"""Abstraction: 64 calls at once against one at a time, the extractive writer's speed, and a real model.

The scripted server answers after a fixed delay with abstracts as long as the cap allows, and counts tokens
with the encoder's tokenizer. Its replies say nothing about quality.
"""

import argparse
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import pyarrow.compute as pc

from benchmarks.common import encoder_for, indexed, parser, print_table, source, timed
from psirag_ops.embed.describe import pinned_tokenizer
from psirag_ops.engine.local import LocalEngine
from psirag_ops.pipeline import abstracts, chunks, scan, shape
from psirag_ops.pipeline.refresh import abandon, begin
from psirag_ops.pipeline.run import Run
from psirag_ops.progress import Progress
from psirag_ops.settings.llm import LlmSettings
from psirag_ops.settings.load import load_settings
from tests.support.llama import running_llama
from tests.support.scripted import ScriptedServer, made_up_abstract

SLOTS = 64
SERIAL_CALLS = 20
REAL_CALLS = 4


@contextmanager
def shaped(args: argparse.Namespace) -> Iterator[Run]:
    """A run as far as its tree, on a copy of the data set's index."""
    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copytree(args.index or indexed(args, args.name), Path(scratch, "index"))
        places = {"source": str(source(args.data, args.name)), "index": str(copy)}
        settings = load_settings(embed={"model": encoder_for(args.name)}, **places)
        run = begin(settings, LocalEngine(), Progress(quiet=True), run_id=uuid.uuid4().hex)
        for stage in (scan.scan, chunks.chunk, chunks.embed, shape.pairs, shape.tree):
            stage(run)
        yield run
        abandon(settings, run.id)


def afresh(run: Run, **llm: Any) -> Run:
    run = replace(run, settings=run.settings.model_copy(update={"llm": LlmSettings(**llm)}))
    abstracts.abstract_cache(run).folder.clear()
    (run.folder / "usage").clear()
    return run


@contextmanager
def unembedded() -> Iterator[None]:
    """Embedding costs the same whoever writes the abstracts, and has a benchmark of its own."""
    with patch("psirag_ops.work.vectors.VectorCache.embed", return_value=0):
        yield


def lowest(run: Run, count: int) -> Any:
    return run.folder.read_table("tree.parquet").filter(pc.field("layer") == 1).slice(0, count)


def concurrency(run: Run, args: argparse.Namespace) -> None:
    tokenizer = pinned_tokenizer(run.pins, run.encoder.revision)
    server = ScriptedServer(
        lambda call: made_up_abstract(call, words=130),
        latency=args.latency,
        slots=SLOTS,
        count=lambda text: len(tokenizer.encode(text)),
    )
    with server:
        with unembedded():
            one = afresh(run, **server.llm, concurrency=1)
            serial, _ = timed(lambda: abstracts.write_abstracts(one, lowest(run, SERIAL_CALLS)))
            many = afresh(run, **server.llm, concurrency=SLOTS)
            estimate = abstracts.estimate(many)
            seconds, _ = timed(lambda: abstracts.abstract_top(many))
        usage = many.usage()
        serial *= usage.abstracted / SERIAL_CALLS
        rows = [
            [f"one at a time (from {SERIAL_CALLS} calls)", f"{serial:.0f}", "1"],
            [f"{SLOTS} at once", f"{seconds:.1f}", f"{serial / seconds:.1f}"],
        ]
        if args.embed:
            many = afresh(run, **server.llm, concurrency=SLOTS)
            seconds, _ = timed(lambda: abstracts.abstract_top(many))
            rows.append([f"{SLOTS} at once, and embedded", f"{seconds:.1f}", f"{serial / seconds:.1f}"])
    print_table([f"{usage.abstracted:,} calls of {args.latency:g} s", "seconds", "times as fast"], rows)
    corpus = pc.sum(run.folder.read_table("leaves.parquet")["tokens"]).as_py()
    tokens = {"corpus": corpus, "prompts": usage.prompt_tokens, "prompts, planned": estimate.prompt_tokens}
    rows = [[name, f"{count:,}", f"{count / corpus:.2f}"] for name, count in tokens.items()]
    print_table(["", "tokens", "times the corpus"], rows)


def extractive(run: Run, args: argparse.Namespace) -> None:
    run = afresh(run)
    with unembedded():
        writing, _ = timed(lambda: abstracts.abstract_top(run))
        finding, _ = timed(lambda: abstracts.abstract_top(run))
    row = [args.name, f"{run.usage().abstracted:,}", f"{writing:.1f}", f"{finding:.2f}"]
    print_table(["extractive", "abstracts", "seconds to write", "seconds to find them cached"], [row])


def real(run: Run, args: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as logs, running_llama(Path(logs, "log")) as server, unembedded():
        run = afresh(run, **server.llm)
        seconds, written = timed(lambda: abstracts.write_abstracts(run, lowest(run, REAL_CALLS)))
    usage = run.usage()
    row = [server.model, usage.abstracted, usage.prompt_tokens, usage.completion_tokens, f"{seconds:.0f}"]
    print_table(["llama-server", "abstracts", "prompt tokens", "reply tokens", "seconds"], [row])
    print(*written["text"].to_pylist(), sep="\n\n")


PARTS = {part.__name__: part for part in (concurrency, extractive, real)}


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--name", default="2wiki", help="the data set")
    arguments.add_argument("--index", type=Path, help="its index, if there is one outside --work")
    arguments.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    arguments.add_argument("--latency", type=float, default=0.5, help="seconds that each scripted call takes")
    arguments.add_argument("--embed", action="store_true", help="also time the calls with embedding")
    args = arguments.parse_args()
    with shaped(args) as run:
        for part in args.parts:
            PARTS[part](run, args)


if __name__ == "__main__":
    main()

"""What the benchmarks share: arguments, data, indexes, clocks and tables."""

import argparse
import gzip
import json
import os
import shutil
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")

DEFAULT_ENCODER = "ibm-granite/granite-embedding-small-english-r2"
FAST_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


def parser(description: str | None) -> argparse.ArgumentParser:
    result = argparse.ArgumentParser(description=description)
    result.add_argument("--data", type=Path, required=True, help="the folder of the public data sets")
    result.add_argument(
        "--work", type=Path, default=Path("benchmarks/work"), help="where indexes are kept between benchmarks"
    )
    return result


def source(data: Path, name: str) -> Path:
    """A data set's corpus: one BEIR file, or a folder of gzipped parts."""
    corpus = data / name / "corpus.jsonl"
    return corpus if corpus.exists() else data / name


def records(path: Path) -> list[dict[str, Any]]:
    if path.is_dir():
        return [record for part in sorted(path.glob("*.jsonl*")) for record in records(part)]
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as file:
        return [json.loads(line) for line in file]


def questions(data: Path) -> list[str]:
    """Multi-hop and single-hop questions in turn."""
    sets = [records(data / name / "queries.jsonl") for name in ("2wiki", "nq")]
    return [query["text"] for pair in zip(*sets, strict=False) for query in pair]


def write_records(path: Path, rows: Iterable[dict[str, Any]]) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
    return path


def encoder_for(name: str) -> str:
    """wiki-100k is embedded with a faster model of the same width."""
    return FAST_ENCODER if name == "wiki-100k" else DEFAULT_ENCODER


def indexed(args: argparse.Namespace, name: str, corpus: Path | None = None, **settings: Any) -> Path:
    """The folder `--work`/`name`, brought up to date with the data set of that name, or with `corpus`."""
    from psirag_ops.pipeline.refresh import refresh
    from psirag_ops.progress import Progress
    from psirag_ops.settings.load import load_settings

    folder = args.work / name
    settings = {"embed": {"model": encoder_for(name)}} | settings
    chosen = load_settings(source=str(corpus or source(args.data, name)), index=str(folder), **settings)
    refresh(chosen, Progress(), confirmed=True)
    return Path(folder)


def share_caches(index: Path, folder: Path) -> Path:
    """Starts a new index, of any release, with the chunks, vectors and abstracts of `index`."""
    shutil.rmtree(folder, ignore_errors=True)
    for kind in ("chunks", "vectors", "abstracts"):
        for cache in index.glob(f"cache/{kind}-*"):
            shutil.copytree(cache, folder / "cache" / cache.name, copy_function=os.link)
    shutil.copy(index / "psirag-index.json", folder)
    return folder


def timed(work: Callable[[], T]) -> tuple[float, T]:
    began = time.perf_counter()
    result = work()
    return time.perf_counter() - began, result


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in [headers, ["---"] * len(headers), *rows]:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()

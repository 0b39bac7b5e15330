"""Sixteen clients search without a pause while a copy of the index is refreshed, rolled back and collected.

The refresh deletes each query's best document and adds one that repeats the query. So every reply shows
which corpus it was read from, and is mixed unless that is wholly the one its version names. Every fourth
request is a query that has never been seen, in `auto`, so that a cache without a limit would show.
With --postgres and --opensearch it runs on those, in a corpus with a name of its own.
"""

import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from pathlib import Path
from secrets import token_hex

import orjson
import psutil

from benchmarks import common, serve_load
from benchmarks.process import PSIRAG
from benchmarks.serve_load import Server, load, serving
from psirag_ops import Index

_QUERIES = 200
_K = 5
_ADDED = "added-"


def private_megabytes(server: Server) -> int:
    """Resident memory without mapped files, which the system may drop at will."""
    memory = server.process.memory_info()
    return int(memory.rss - memory.shared) >> 20


def main() -> None:
    parser = serve_load.parser(__doc__)
    parser.add_argument("--requests", type=int, default=200_000)
    parser.add_argument("--embed-model")
    parser.add_argument("--postgres", metavar="URL")
    parser.add_argument("--opensearch", metavar="URL")
    args = parser.parse_args()
    model = args.embed_model or common.encoder_for(args.corpus)
    queries = common.questions(args.data)[:_QUERIES]
    original = common.source(args.data, args.corpus)
    with tempfile.TemporaryDirectory() as scratch:
        folder = shutil.copytree(
            common.indexed(args, args.corpus, embed={"model": model}), Path(scratch) / "index"
        )
        with Index.open(folder) as index:
            deleted = {hits[0].document_id for hits in index.search_many(queries, 1, mode="hybrid")}
        kept = [row for row in common.records(original) if row.get("_id", row.get("id")) not in deleted]
        added = [{"_id": f"{_ADDED}{number}", "text": query} for number, query in enumerate(queries)]
        changed = common.write_records(Path(scratch) / "corpus.jsonl", kept + added)

        place = ["--index", str(folder)]
        encoder = ["--embed-model", model]
        if args.postgres:
            place += [
                "--postgres",
                args.postgres,
                "--opensearch",
                args.opensearch,
                "--name",
                f"soak{token_hex(4)}",
            ]
            subprocess.run([*PSIRAG, "index", original, *place, *encoder], check=True, capture_output=True)
        steps = {"publish": ["index", str(changed), *encoder], "rollback": ["rollback"], "gc": ["gc"]}
        with serving(*PSIRAG, "serve", *place) as server:
            soak(
                server, queries, deleted, {name: step + place for name, step in steps.items()}, args.requests
            )


def soak(
    server: Server, queries: list[str], deleted: set[str | None], steps: dict[str, list[str]], requests: int
) -> None:
    replies = Counter[tuple[int, bool, bool]]()
    rows, answered = [], 0

    def inspect(content: bytes) -> None:
        nonlocal answered
        reply = orjson.loads(content)
        answered += 1
        if len(reply["hits"]) < _K:  # a new query, whose hits say nothing of the version
            return
        documents = {hit["document_id"] for hit in reply["hits"]}
        has_added = any(document.startswith(_ADDED) for document in documents)
        replies[reply["version"], has_added, not documents.isdisjoint(deleted)] += 1

    def operate() -> None:
        """Notes the memory at each tenth of the requests. The steps start at the second, fourth and sixth."""
        due = dict(zip((2, 4, 6), steps.items(), strict=True))
        for tenth in range(1, 11):
            while answered < requests * tenth / 10 and server.process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.2)
            name, command = due.get(tenth, ("", None))
            rows.append([answered, private_megabytes(server), name])
            print(*rows[-1], file=sys.stderr)
            if command:
                subprocess.run([*PSIRAG, *command], check=True, capture_output=True)
                time.sleep(1)

    bodies = [
        {"query": query, "k": _K, "mode": "hybrid"}
        if number % 4
        else {"query": f"{query} {token_hex(4)}", "k": _K - 1}
        for number, query in zip(range(requests), cycle(queries))
    ]
    with ThreadPoolExecutor(1) as operator:
        operating = operator.submit(operate)
        result = load(server.url, bodies, 0, busy=lambda: not operating.done(), inspect=inspect)
        operating.result()

    published = sorted({version for version, _, _ in replies})[1]
    mixed = sum(
        count
        for (version, has_added, has_deleted), count in replies.items()
        if (has_added, has_deleted) != (version == published, version != published)
    )
    from_new = sum(count for (version, _, _), count in replies.items() if version == published)
    totals = [f"{result.seconds:.0f}", answered, from_new, len(result.failures), mixed]
    common.print_table(
        ["seconds", "replies", "from the new version", "failed", "mixed", "slowest ms"],
        [[*totals, f"{max(result.latencies) * 1000:.0f}"]],
    )
    common.print_table(["replies so far", "server's private memory, MB", "then"], rows)
    if result.failures or mixed:
        raise SystemExit(f"{mixed} mixed replies; failures: {Counter(result.failures).most_common(3)}")


if __name__ == "__main__":
    main()

"""Sixteen clients search without a pause while a copy of the index is refreshed, rolled back and collected.

The refresh deletes each query's best document and adds one that repeats the query. So every reply shows
which corpus it was read from, and is mixed unless that is wholly the one its version names.
With --postgres and --opensearch it runs on those, in a corpus with a name of its own.
"""

import shutil
import subprocess
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from secrets import token_hex

import orjson

from benchmarks import common, serve_load
from benchmarks.process import PSIRAG
from benchmarks.serve_load import Server, load, serving
from psirag_ops import Index

_QUERIES = 200
_ADDED = "added-"


def private_megabytes(server: Server) -> int:
    """Resident memory without mapped files, which the system may drop at will."""
    memory = server.process.memory_info()
    return int(memory.rss - memory.shared) >> 20


def main() -> None:
    args = serve_load.parser(__doc__, seconds=300).parse_args()
    queries = common.questions(args.data)[:_QUERIES]
    original = common.source(args.data, args.corpus)
    with tempfile.TemporaryDirectory() as scratch:
        folder = shutil.copytree(common.indexed(args, args.corpus), Path(scratch) / "index")
        with Index.open(folder) as index:
            deleted = {hits[0].document_id for hits in index.search_many(queries, 1, mode="hybrid")}
        kept = [row for row in common.records(original) if row.get("_id", row.get("id")) not in deleted]
        added = [{"_id": f"{_ADDED}{number}", "text": query} for number, query in enumerate(queries)]
        changed = common.write_records(Path(scratch) / "corpus.jsonl", kept + added)

        place = ["--index", str(folder)]
        encoder = ["--embed-model", common.encoder_for(args.corpus)]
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
            soak(server, queries, deleted, {name: step + place for name, step in steps.items()}, args.seconds)


def soak(
    server: Server, queries: list[str], deleted: set[str | None], steps: dict[str, list[str]], seconds: float
) -> None:
    replies = Counter[tuple[int, bool, bool]]()
    rows = []

    def inspect(content: bytes) -> None:
        reply = orjson.loads(content)
        documents = {hit["document_id"] for hit in reply["hits"]}
        has_added = any(document.startswith(_ADDED) for document in documents)
        replies[reply["version"], has_added, not documents.isdisjoint(deleted)] += 1

    def operate() -> None:
        """Each step starts on its quarter of the time, or when the one before it has ended."""
        began = time.monotonic()
        for quarter, (name, command) in enumerate(steps.items(), 1):
            time.sleep(max(1, began + seconds * quarter / 4 - time.monotonic()))
            rows.append([f"before {name}", replies.total(), private_megabytes(server)])
            subprocess.run([*PSIRAG, *command], check=True, capture_output=True)
        time.sleep(1)

    bodies = [{"query": query, "k": 5, "mode": "hybrid"} for query in queries]
    with ThreadPoolExecutor(1) as operator:
        operating = operator.submit(operate)
        result = load(server.url, bodies, seconds, busy=lambda: not operating.done(), inspect=inspect)
        operating.result()
    rows.append(["at the end", replies.total(), private_megabytes(server)])

    published = sorted({version for version, _, _ in replies})[1]
    mixed = sum(
        count
        for (version, has_added, has_deleted), count in replies.items()
        if (has_added, has_deleted) != (version == published, version != published)
    )
    from_new = sum(count for (version, _, _), count in replies.items() if version == published)
    totals = [f"{result.seconds:.0f}", replies.total(), from_new, len(result.failures), mixed]
    common.print_table(
        ["seconds", "replies", "from the new version", "failed", "mixed", "slowest ms"],
        [[*totals, f"{max(result.latencies) * 1000:.0f}"]],
    )
    common.print_table(["moment", "replies so far", "server's private memory, MB"], rows)
    if result.failures or mixed:
        raise SystemExit(f"{mixed} mixed replies; failures: {Counter(result.failures).most_common(3)}")


if __name__ == "__main__":
    main()

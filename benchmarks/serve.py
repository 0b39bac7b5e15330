"""Latency and requests per second of `psirag serve` on both stores, beside a plain FastAPI endpoint.

Run it under `scripts/services run`. With --baseline, another checkout serves the same corpus too.
"""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from benchmarks import common, serve_load
from benchmarks.process import PSIRAG, checkout, psirag
from benchmarks.serve_load import Server, load, serving
from benchmarks.servers import scratch_corpus

MODES = ("hybrid", "auto")


def measure(server: Server, queries: Sequence[str], mode: str, seconds: float) -> Iterator[str]:
    bodies = [{"query": query, "k": 5, "mode": mode} for query in queries]
    load(server.url, bodies[::-1], seconds / 2)  # OpenSearch is slow until Java has compiled it
    alone = load(server.url, bodies[len(bodies) // 2 :], seconds / 3, clients=1)
    busy = load(server.url, bodies, seconds)
    if failures := alone.failures + busy.failures:
        raise SystemExit(f"{len(failures)} requests in mode {mode} failed, as with {failures[0]}")
    yield f"{1000 * np.median(alone.latencies):.1f}"
    yield f"{len(busy.latencies) / busy.seconds:.0f}"
    yield f"{1000 * np.percentile(busy.latencies, 99):.0f}"


def main() -> None:
    options = serve_load.parser(__doc__)
    options.add_argument("--seconds", type=float, default=12)
    options.add_argument("--baseline", type=Path, help="a checkout of another release")
    args = options.parse_args()
    index, queries = common.indexed(args, args.corpus), common.questions(args.data)
    source = common.source(args.data, args.corpus), "--embed-model", common.encoder_for(args.corpus)
    with serving(sys.executable, "-m", "benchmarks.serve_plain", index) as server:
        rows = [["plain FastAPI", *measure(server, queries, "hybrid", args.seconds)]]
    for name, path in ({"ours": None} | ({"baseline": args.baseline} if args.baseline else {})).items():
        folder = "--index", common.share_caches(index, args.work / f"{args.corpus}-served")
        with scratch_corpus() as (postgres, opensearch, corpus):
            servers = "--postgres", postgres, "--opensearch", opensearch, "--name", corpus
            for store, place in ("embedded", folder), ("servers", servers):
                psirag("index", *source, *folder, *(servers if place is servers else ()), **checkout(path))
                with serving(*PSIRAG, "serve", *place, **checkout(path)) as server:
                    for mode in MODES:
                        rows.append(
                            [f"`{mode}`, {store}, {name}", *measure(server, queries, mode, args.seconds)]
                        )
    common.print_table([args.corpus, "one client, median ms", "16 clients, requests/s", "p99 ms"], rows)


if __name__ == "__main__":
    main()

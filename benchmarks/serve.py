"""Requests per second of `psirag serve` with 16 clients, beside a plain FastAPI endpoint.

With --postgres and --opensearch, the corpus is also published there, as `default`, and measured.
"""

import shutil
import sys
from collections.abc import Sequence

import numpy as np

from benchmarks import common, serve_load
from benchmarks.process import PSIRAG
from benchmarks.serve_load import Load, Server, load, serving

MODES = ("hybrid", "auto")
_WARM_SECONDS = 2


def measure(server: Server, queries: Sequence[str], mode: str, seconds: float) -> Load:
    bodies = [{"query": query, "k": 5, "mode": mode} for query in queries]
    load(server.url, bodies[::-1], _WARM_SECONDS)
    result = load(server.url, bodies, seconds)
    if not result.latencies:
        raise SystemExit(f"every request in mode {mode} failed, as with {result.failures[0]}")
    return result


def main() -> None:
    args = serve_load.parser(__doc__, seconds=20).parse_args()
    folder, queries = common.indexed(args, args.corpus), common.questions(args.data)
    stores = {"embedded": ["--index", folder]}
    if args.postgres:
        mirrored = f"{args.corpus}-mirrored"
        if not (args.work / mirrored).exists():
            shutil.copytree(folder, args.work / mirrored)
        common.indexed(
            args,
            mirrored,
            common.source(args.data, args.corpus),
            embed={"model": common.encoder_for(args.corpus)},
            postgres=args.postgres,
            opensearch=args.opensearch,
        )
        stores["Postgres + OpenSearch"] = ["--postgres", args.postgres, "--opensearch", args.opensearch]

    with serving(sys.executable, "-m", "benchmarks.serve_plain", folder) as server:
        baseline = measure(server, queries, "hybrid", args.seconds)
    loads = {"plain FastAPI: `encode`, NumPy, bm25s, RRF": baseline}
    for store, flags in stores.items():
        with serving(*PSIRAG, "serve", *flags) as server:
            for mode in MODES:
                loads[f"`{mode}`, {store}"] = measure(server, queries, mode, args.seconds)

    rows = []
    for name, (latencies, failures, seconds) in loads.items():
        rate = len(latencies) / seconds
        ratio = rate * baseline.seconds / len(baseline.latencies)
        median, slow = np.percentile(latencies, [50, 99]) * 1000
        rows.append([name, f"{rate:.0f}", f"{ratio:.1f}", f"{median:.0f}", f"{slow:.0f}", len(failures)])
    common.print_table(["server", "requests/s", "times the baseline", "p50 ms", "p99 ms", "failed"], rows)


if __name__ == "__main__":
    main()

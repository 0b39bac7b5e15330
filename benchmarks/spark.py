"""A whole `psirag index` on Spark and on the local engine, each from a cold process and an empty folder."""

import tempfile
from pathlib import Path

from benchmarks.common import FAST_ENCODER, parser, print_table, records, source, write_records
from benchmarks.process import psirag


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--passages", type=int, default=20_000, help="how many of wiki-100k's, in order")
    args = arguments.parse_args()
    seconds = {}
    with tempfile.TemporaryDirectory() as scratch:
        passages = records(source(args.data, "wiki-100k"))[: args.passages]
        corpus = write_records(Path(scratch, "corpus.jsonl"), passages)
        for engine in ("local", "spark"):
            place = ("--index", Path(scratch, engine), "--embed-model", FAST_ENCODER)
            total, _, report = psirag("index", corpus, *place, "--engine", engine, "--json")
            stages = report["seconds"]
            seconds[engine] = stages | {"start and stop": total - sum(stages.values()), "total": total}
    local, spark = seconds.values()
    print_table(
        [f"{len(passages):,} passages", "local, s", "Spark, s", "ratio"],
        [
            (name, f"{local[name]:.1f}", f"{spark[name]:.1f}", f"{spark[name] / local[name]:.2f}")
            for name in local
        ],
    )


if __name__ == "__main__":
    main()

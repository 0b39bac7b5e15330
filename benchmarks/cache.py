"""One lookup in a cache of many segments, as a long embedding leaves them, and the time to merge them."""

import argparse
import tempfile

import numpy as np
import pyarrow as pa

from benchmarks.common import print_table, timed
from psirag_ops.folder import Folder
from psirag_ops.keys import digest
from psirag_ops.work.cache import Cache

SCHEMA = pa.schema([("key", pa.string()), ("value", pa.int64())])
ROWS = 50


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--segments", type=int, nargs="+", default=[4000, 20_000])
    rows, written = [], 0
    with tempfile.TemporaryDirectory() as folder:
        cache = Cache(Folder.at(folder), SCHEMA)

        def lookup() -> float:
            return timed(lambda: cache.get([digest("7")]))[0]

        for count in options.parse_args().segments:
            for start in range(written * ROWS, count * ROWS, ROWS):
                numbers = range(start, start + ROWS)
                cache.put(
                    pa.table([[digest(str(number)) for number in numbers], list(numbers)], schema=SCHEMA)
                )
            written, first = count, lookup()
            rows.append([f"{count:,}", f"{first:.2f}", f"{np.median([lookup() for _ in range(3)]):.4f}"])
        rows.append(["merged", f"{timed(cache.compact)[0] + lookup():.2f}", f"{lookup():.4f}"])
    print_table(["segments", "first lookup, s", "later ones, s"], rows)


if __name__ == "__main__":
    main()

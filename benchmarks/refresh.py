"""A refresh's time against the full build's, through the command line, with extractive abstracts."""

import random
import shutil
import sys

from benchmarks.common import encoder_for, parser, print_table, records, source, write_records
from benchmarks.process import psirag

SHARES = (0.001, 0.01)


class Churn:
    """A data set with a few documents held back, so that a change can add as many as it deletes."""

    def __init__(self, args, name, held_back=None):
        self.random, documents = random.Random(0), records(source(args.data, name))
        count = round(len(documents) * (held_back or sum(SHARES) / 2)) + 1
        out = set(self.random.sample(range(len(documents)), count))
        self.spare = [documents[number] for number in sorted(out)]
        self.present = [record for number, record in enumerate(documents) if number not in out]
        self.path = write_records(args.work / f"{name}-churn.jsonl", self.present)

    def change(self, share):
        for place in self.random.sample(range(len(self.present)), round(len(self.present) * share / 2)):
            self.spare.insert(0, self.present[place])
            self.present[place] = self.spare.pop()
        write_records(self.path, self.present)


def main():
    options = parser(__doc__)
    options.add_argument("--set", default="wiki-100k")
    args = options.parse_args()

    # The other benchmarks then find nearly all of their index in this folder's caches.
    corpus, folder = Churn(args, args.set), args.work / args.set
    shutil.rmtree(folder, ignore_errors=True)
    same = (corpus.path, "--index", folder, "--embed-model", encoder_for(args.set))
    rows = []

    def run(name):
        seconds, _, report = psirag("index", *same, "--json")
        print(name, report["seconds"], file=sys.stderr)
        full = float(rows[0][1]) if rows else seconds
        written = f"{report['abstracted']:,} of {report['abstracts']:,}"
        share = f"{report['abstracted'] / report['abstracts']:.1%}"
        rows.append(
            [name, f"{seconds:.1f}", f"{seconds / full:.2%}", f"{report['embedded']:,}", written, share]
        )

    run("full build")
    run("unchanged")
    for share in SHARES:
        corpus.change(share)
        run(f"{share:.1%} changed")
    print_table(["run", "seconds", "of the full build", "texts embedded", "abstracts written", "share"], rows)


if __name__ == "__main__":
    main()

"""What refreshes cost in model calls and server writes, how well `plan` foresees it, and recall's drift.

The scripted server only counts calls and tokens. Run it under `scripts/services run`.
"""

import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

from benchmarks.common import encoder_for, indexed, parser, print_table, source, timed
from benchmarks.refresh import SHARES, Churn
from benchmarks.servers import scratch_corpus, written
from psirag_ops import Index
from psirag_ops.evaluate.dataset import load_dataset
from psirag_ops.evaluate.retrieval import score_retrieval
from psirag_ops.pipeline.refresh import plan, refresh
from psirag_ops.pipeline.rollback import roll_back
from psirag_ops.settings.load import load_settings
from psirag_ops.settings.search import SearchSettings
from tests.support.scripted import ScriptedServer, made_up_abstract

ROUNDS, SHARE = 30, 0.02
MODES = ("auto", "dense", "bm25")


@contextmanager
def workplace(args, name, path, **more):
    """Settings for a new corpus on the servers, whose folder starts with the data set's caches."""
    with tempfile.TemporaryDirectory() as scratch, scratch_corpus() as (postgres, opensearch, corpus):
        caches = shutil.ignore_patterns("runs", "live", "versions", "home")
        folder = shutil.copytree(indexed(args, name), Path(scratch, "index"), ignore=caches)
        places = {"source": str(path), "index": str(folder), "postgres": postgres, "opensearch": opensearch}
        yield load_settings(**places, name=corpus, embed={"model": encoder_for(name)}, **more)


def writes(settings):
    return written(
        settings.postgres.get_secret_value(), settings.opensearch.get_secret_value(), settings.name
    )


def costs(args):
    corpus, rows = Churn(args, args.set), []
    server = ScriptedServer(lambda call: made_up_abstract(call, words=15))
    with server, workplace(args, args.set, corpus.path, llm=server.llm) as settings:
        refresh(settings)
        for share in SHARES:
            corpus.change(share)
            (_, before), planned = writes(settings), plan(settings)
            calls, report = len(server.calls), refresh(settings)
            (changed, after), nodes = writes(settings), sum(report.layers)
            rows.append(
                [
                    f"{args.set}, {share:.1%}",
                    f"{(calls := len(server.calls) - calls):,} ({calls / report.abstracts:.1%})",
                    f"{planned.abstracts_to_write:,}",
                    f"{planned.estimated_prompt_tokens / report.prompt_tokens - 1:+.1%}",
                    f"{changed:,} ({changed / nodes:.1%})",
                    f"{after - before:,} ({(after - before) / nodes:.1%})",
                ]
            )
        seconds, _ = timed(lambda: roll_back(settings))
    print_table(["changed", "calls", "planned", "planned tokens", "Postgres rows", "OpenSearch writes"], rows)
    print(f"Rollback: {seconds:.1f} s\n")


def drift(args):
    """The corpus changes at random, and the last change brings back the whole data set."""
    corpus, dataset, rows = Churn(args, "2wiki", SHARE / 2), load_dataset(args.data / "2wiki"), []

    def score(history, settings):
        with Index.from_settings(settings) as index, index.view() as view:
            scores = [
                score_retrieval(view, dataset, SearchSettings(mode=mode), timed=False) for mode in MODES
            ]
        rows.append([history, *(f"{100 * each.recall[5]:.2f}" for each in scores)])

    whole = source(args.data, "2wiki")
    with workplace(args, "2wiki", whole) as settings:
        refresh(settings)
        score("fresh build", settings)
    with workplace(args, "2wiki", corpus.path) as settings:
        for _ in range(ROUNDS):
            refresh(settings)
            corpus.change(SHARE)
        refresh(settings)
        refresh(settings.model_copy(update={"source": str(whole)}))
        score(f"after {ROUNDS} refreshes of {SHARE:.0%}", settings)
    print_table(["2wiki", *(f"Recall@5, `{mode}`" for mode in MODES)], rows)


def main():
    options = parser(__doc__)
    options.add_argument("part", choices=["costs", "drift"])
    options.add_argument("--set", default="2wiki", help="for costs")
    args = options.parse_args()
    {"costs": costs, "drift": drift}[args.part](args)


if __name__ == "__main__":
    main()

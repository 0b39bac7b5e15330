"""Every feature through each interface that offers it, on a small and a large corpus, with peak memory.

Run it under `scripts/services run`. Both corpora are derived from `--seed`, so each seed gives inputs that
nothing was tuned on. A scripted server stands in for the language model, and answers at once.
"""

import json
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import median
from typing import Any, get_args

import psutil
import urllib3

from benchmarks.airflow import DAG, running_airflow
from benchmarks.common import DEFAULT_ENCODER, parser, print_table, timed, write_records
from benchmarks.derived import Derived
from benchmarks.process import PSIRAG, Measured, Watch, apart, here, psirag
from benchmarks.serve_load import serving
from benchmarks.servers import scratch_corpus
from psirag_ops.settings.search import Mode
from tests.support.scripted import Call, ScriptedServer

Timing = tuple[str, Measured]

QUESTIONS, COLD_RUNS = 100, 3
FIRST, UNCHANGED, REFRESH = "first build", "unchanged run", "1% refresh"
OVERVIEW = "What are the main themes?"
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
SEARCHES = {f"search, `{mode}`": {"mode": mode} for mode in get_args(Mode)} | {
    "search, filtered": {"where": "year>=2020"}
}

SUITE = {
    "name": "teams",
    "expectations": [
        {"type": "expect_column_values_to_not_be_null", "kwargs": {"column": "team"}},
        {
            "type": "expect_column_values_to_not_match_regex",
            "kwargs": {"column": "text", "regex": "BEGIN KEY"},
        },
    ],
}


@dataclass(frozen=True)
class Case:
    home: Path
    encoder: str
    questions: list[str]
    llm: dict[str, str]
    servers: dict[str, str]

    @property
    def index(self) -> Path:
        """The command line builds it, and every interface reads it."""
        return self.home / "cli"

    @property
    def document(self) -> str:
        """The id of the one that the first question quotes."""
        return (self.home / "questions/qrels/test.tsv").read_text().split()[1]

    def source(self, *, changed: bool) -> Path:
        """One path for both editions of the corpus."""
        return Path(
            shutil.copytree(self.home / f"edition-{changed}", self.home / "source", dirs_exist_ok=True)
        )


def flags(given: dict[str, Any], prefix: str = "") -> list[str]:
    return [f"--{prefix}{name}={value}" for name, value in given.items()]


def through_cli(case: Case) -> Iterator[Timing]:
    place, llm = ("--index", case.index), flags(case.llm, "llm-")

    def build(command: str, *more: object, changed: bool) -> Measured:
        return psirag(command, case.source(changed=changed), *place, "--embed-model", case.encoder, *more)

    def cold(*words: object, **variables: str) -> Measured:
        return sorted(psirag(*words, **variables) for _ in range(COLD_RUNS))[COLD_RUNS // 2]

    yield FIRST, build("index", changed=False)
    yield UNCHANGED, build("index", changed=False)
    yield REFRESH, build("index", changed=True)
    yield "changes", cold("changes", *place)
    yield "show", cold("show", case.document, *place, "--query", case.questions[0])
    yield "verify", psirag("verify", *place)
    (suite := case.home / "suite.json").write_text(json.dumps(SUITE))
    own = {"PSIRAG_CHECKS_DOCUMENTS": json.dumps([str(suite)])}
    yield "own checks", psirag("index", case.source(changed=True), *place, **own)
    psirag("index", *place, PSIRAG_CHECKS_DOCUMENTS="[]")
    yield "plan", build("plan", *llm, changed=True)
    yield "abstracts by a model", build("index", *llm, changed=True)
    yield "rollback", psirag("rollback", *place)
    yield "gc", psirag("gc", *place)
    yield "start", cold("--help")
    yield "status", cold("status", *place)
    question = case.questions[0]
    for name, options in SEARCHES.items():
        yield name, cold("search", question, *place, *flags(options))
    yield "search, reranked", psirag("search", question, *place, PSIRAG_SEARCH_RERANKER=RERANKER)
    yield "context", cold("context", question, *place)
    yield "context, overview", cold("context", OVERVIEW, *place)
    yield "ask", cold("ask", question, *place, *llm)
    yield "outline", cold("tree", *place)
    yield "tree statistics", psirag("tree", "--stats", *place)
    yield "export", psirag("export", *place)
    yield f"eval, {QUESTIONS} questions", psirag("eval", case.home / "questions", *place)
    yield f"tune, {QUESTIONS} questions", psirag("tune", case.home / "questions", *place)
    moved = shutil.copytree(case.index, case.home / "moved")
    yield "publish to servers", psirag("index", "--index", moved, *flags(case.servers))
    yield "search, servers", cold("search", question, *flags(case.servers))


def _typical(ask: Callable[[str], object], questions: list[str]) -> float:
    ask(questions[-1])
    return median(timed(partial(ask, question))[0] for question in questions)


def _python_builds(case: Case) -> list[Timing]:
    from psirag_ops.pipeline.maintain import collect_garbage
    from psirag_ops.pipeline.refresh import plan, refresh
    from psirag_ops.pipeline.rollback import roll_back
    from psirag_ops.settings.load import load_settings

    def run(work: Callable[..., object], *, changed: bool, **more: Any) -> Measured:
        places = {"source": str(case.source(changed=changed)), "index": str(case.home / "python")}
        return here(work, load_settings(**places, embed={"model": case.encoder}, **more))._replace(
            result=None
        )

    return [
        (FIRST, run(refresh, changed=False)),
        (UNCHANGED, run(refresh, changed=False)),
        (REFRESH, run(refresh, changed=True)),
        ("plan", run(plan, changed=True, llm=case.llm)),
        ("rollback", run(roll_back, changed=True)),
        ("gc", run(collect_garbage, changed=True)),
    ]


def _python_reads(case: Case) -> list[Timing]:
    from psirag_ops import Index

    def typical(ask: Callable[[str], object], questions: list[str] = case.questions) -> Measured:
        return Measured(_typical(ask, questions), here(time.time).gigabytes)

    opening = here(lambda: (index := Index.open(case.index, llm=case.llm), index.search(OVERVIEW))[0])
    index = opening.result
    return [
        ("start", opening._replace(result=None)),
        ("status", typical(lambda _: index.status())),
        *((name, typical(partial(index.search, **options))) for name, options in SEARCHES.items()),
        (f"search, {QUESTIONS} at once", typical(lambda _: index.search_many(case.questions), ["", "", ""])),
        ("context", typical(index.context)),
        ("context, overview", typical(index.context, [OVERVIEW] * 10)),
        ("ask", typical(index.ask)),
        ("search, servers", typical(Index.open(**case.servers).search)),
        ("search, reranked", typical(partial(index.search, reranker=RERANKER), case.questions[:10])),
    ]


def through_python(case: Case) -> list[Timing]:
    return apart(_python_builds, case).result + apart(_python_reads, case).result


def through_http(case: Case) -> Iterator[Timing]:
    def typical(route: str, body: Callable[[str], object] | None = None, count: int = QUESTIONS) -> Measured:
        def ask(question: str) -> None:
            reply = urllib3.request(
                "POST" if body else "GET", server.url + route, json=body and body(question)
            )
            assert reply.status == 200, reply.data

        with Watch(server.process) as watch:
            seconds = _typical(ask, case.questions[:count])
        return Measured(seconds, watch.gigabytes)

    with ExitStack() as stack:
        command = serving(*PSIRAG, "serve", "--index", case.index, *flags(case.llm, "llm-"))
        seconds, server = timed(partial(stack.enter_context, command))
        yield "start", Measured(seconds, server.process.memory_info().rss / 1e9)
        yield "status", typical("/status")
        for name, options in SEARCHES.items():
            yield name, typical("/search", lambda question, options=options: {"query": question, **options})
        yield (
            f"search, {QUESTIONS} at once",
            typical("/search/batch", lambda _: {"queries": case.questions}, 3),
        )
        yield "context", typical("/context", lambda question: {"question": question})
        yield "context, overview", typical("/context", lambda _: {"question": OVERVIEW}, 10)
        yield "ask", typical("/ask", lambda question: {"question": question})
        yield "outline", typical("/topics")
        yield "changes", typical("/changes")
        yield "show", typical("/show", lambda question: {"document": case.document, "query": question})
    with serving(*PSIRAG, "serve", *flags(case.servers)) as server:
        yield "search, servers", typical("/search", lambda question: {"query": question})


def through_dag(case: Case) -> Iterator[Timing]:
    """On Spark, under the scheduler. The memory is that of Airflow's servers, its tasks and Spark."""
    (home := case.home / "airflow").mkdir()
    (home / "benchmark.toml").write_text(f"""
        source = "{case.source(changed=False)}"
        index = "index"
        embed.model = "{case.encoder}"
        airflow = {{ shards = 2, retries = 0 }}
    """)
    with running_airflow(home, {}) as airflow:
        for number, name in enumerate((FIRST, UNCHANGED, REFRESH)):
            case.source(changed=name == REFRESH)
            airflow.call("POST", f"{DAG}/dagRuns", {"logical_date": None})
            with Watch(psutil.Process(), itself=False) as watch:
                tasks = airflow.seconds(number)
            print(name, {task: round(seconds, 1) for task, seconds in tasks.items()}, file=sys.stderr)
            yield name, Measured(tasks["whole run"], watch.gigabytes)


INTERFACES = {"CLI": through_cli, "Python": through_python, "HTTP": through_http, "DAG": through_dag}


def write_inputs(derived: Derived, home: Path, size: int, seed: int) -> list[str]:
    """Both editions of the corpus, and questions that quote the start of a document."""
    shutil.rmtree(home, ignore_errors=True)
    for changed in (False, True):
        derived.write(home / f"edition-{changed}", size, seed, changed=0.01 * changed)
    quoted = list(islice(derived.documents(seed), QUESTIONS))
    asked = [" ".join(document["text"].split()[:12]) for document in quoted]
    write_records(
        home / "questions/queries.jsonl", ({"_id": n, "text": text} for n, text in enumerate(asked))
    )
    (qrels := home / "questions/qrels").mkdir()
    (qrels / "test.tsv").write_text("".join(f"{n}\t{each['id']}\t1\n" for n, each in enumerate(quoted)))
    return asked


def script(call: Call) -> object:
    """An answer for the agent; for anything else, the server's made-up abstract."""
    move = {"action": "answer", "answer": "yes", "sources": [1]}
    return {"notes": "It says so.", "move": move} if call.user.startswith("Passages:") else None


def shown(measured: Measured) -> str:
    seconds = measured.seconds
    digits = (seconds < 0.1) + (seconds < 0.001)
    clock = f"{seconds:.1f} s" if seconds >= 1 else f"{1000 * seconds:.{digits}f} ms"
    return f"{clock} ({measured.gigabytes:.2f})"


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--seed", type=int, default=2)
    options.add_argument("--small", type=int, default=400, help="documents, with the default encoder")
    options.add_argument("--large", type=int, default=20_000, help="documents, with the derived encoder")
    options.add_argument("--without", nargs="*", default=[], choices=list(INTERFACES)[1:])
    args = options.parse_args()
    derived, interfaces = Derived(args), [name for name in INTERFACES if name not in args.without]
    for size, encoder in (args.small, DEFAULT_ENCODER), (args.large, str(derived.encoder)):
        home, rows = (args.work / f"features-{size}").resolve(), dict[str, dict[str, str]]()
        questions = write_inputs(derived, home, size, args.seed)
        with ScriptedServer(script) as model, scratch_corpus() as corpus:
            servers = dict(zip(("postgres", "opensearch", "name"), corpus, strict=True))
            for interface in interfaces:
                for name, measured in INTERFACES[interface](
                    Case(home, encoder, questions, model.llm, servers)
                ):
                    rows.setdefault(name, {})[interface] = shown(measured)
                    print(f"{size:,}, {interface}, {name}: {shown(measured)}", file=sys.stderr)
        table = [
            [name, *(cells.get(interface, "") for interface in interfaces)] for name, cells in rows.items()
        ]
        print_table([f"{size:,} documents: time (peak GB)", *interfaces], table)


if __name__ == "__main__":
    main()

"""The agent's retrieval ceiling on MuSiQue: the real loop, with a script that replays the gold sub-questions.

The script knows each hop's answer, so this bounds what a perfect planner would retrieve. It says nothing of
any model's answers.
"""

import re
from statistics import fmean

from benchmarks.common import indexed, parser, print_table
from psirag_ops import Index
from psirag_ops.agent import Answer
from psirag_ops.evaluate.answers import pooled_documents
from psirag_ops.evaluate.dataset import Question, load_dataset
from psirag_ops.evaluate.ranking import mean_recall
from tests.support.scripted import ScriptedServer


def sub_questions(question: Question) -> list[str]:
    """With "#1" replaced by the first hop's gold answer."""
    hops = question.metadata["decomposition"]
    return [re.sub(r"#(\d)", lambda n: hops[int(n[1]) - 1]["answer"], hop["question"]) for hop in hops]


def replay(index: Index, server: ScriptedServer, question: str, queries: list[str], mode: str) -> Answer:
    moves = iter([*({"action": "search", "query": query} for query in queries), {"action": "no_answer"}])
    server.script = lambda _: {"notes": "", "move": next(moves)}
    return index.ask(question, mode=mode, rounds=len(queries))


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--mode", nargs="+", default=["auto", "dense"])
    arguments.add_argument("--limit", type=int, help="only the first questions")
    args = arguments.parse_args()
    questions = load_dataset(args.data / "musique").questions[: args.limit]
    plans = {"the question alone": lambda _: [], "gold sub-questions (ceiling)": sub_questions}
    rows = []
    with ScriptedServer() as server, Index.open(indexed(args, "musique"), llm=server.llm) as index:
        for mode in args.mode:
            for label, plan in plans.items():
                answers = [replay(index, server, asked.text, plan(asked), mode) for asked in questions]
                pooled = [pooled_documents(answer) for answer in answers]
                recalls = [f"{100 * mean_recall(pooled, questions, k):.1f}" for k in (5, 10, None)]
                searches = fmean(sum(step.kind == "search" for step in answer.steps) for answer in answers)
                rows.append([mode, label, f"{searches:.1f}", *recalls, f"{fmean(map(len, pooled)):.0f}"])
    print_table(["mode", "queries", "searches", "Recall@5", "Recall@10", "recall of all", "documents"], rows)


if __name__ == "__main__":
    main()

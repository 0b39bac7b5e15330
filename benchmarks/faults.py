"""How many good abstracts the checks reject: QMSum's human summaries, with the turns that they cover."""

from collections import Counter, defaultdict

from benchmarks.common import parser, print_table, records, source
from psirag_ops.abstract.faults import fault_of
from psirag_ops.abstract.model import PROMPT
from psirag_ops.evaluate.dataset import load_dataset

CHILD_CHARACTERS = 1500


def main():
    data = parser(__doc__).parse_args().data
    turns = {
        record["_id"]: (number, record["text"])
        for number, record in enumerate(records(source(data, "qmsum")))
    }
    gold = {question.id: question.gold for question in load_dataset(data / "qmsum").questions}
    faults = Counter()
    for query in records(data / "qmsum" / "queries.jsonl"):
        children, length = defaultdict(list), 0
        for _, text in sorted(turns[name] for name in gold.get(query["_id"], ())):
            children[(length := length + len(text)) // CHILD_CHARACTERS].append(text)
        if children:
            # The writers of the summaries also had the question, and its names.
            texts = ["\n".join([*said, query["text"]]) for said in children.values()]
            faults[fault_of(query["metadata"]["answers"][0], texts, PROMPT) or "none"] += 1
    rows = [[fault, count, f"{count / faults.total():.1%}"] for fault, count in faults.most_common()]
    print_table(["fault", "summaries", "share"], rows)


if __name__ == "__main__":
    main()

import json

import pytest

from tests.support.corpus import sample_documents

MANUAL = "\n\n".join(f"Gearbox gearbox gearbox gearbox step {n} of the gearbox overhaul." for n in range(200))
DOCUMENTS = [
    {"id": "manual", "text": MANUAL},
    {"id": "memo", "text": "A long memo on many other things mentions the gearbox only once, near its end."},
    {"id": "secret", "text": "The merger closes in May.", "readers": ["board"]},
    *sample_documents(30),
]


@pytest.fixture(scope="package")
def corpus(build):
    return build(DOCUMENTS, chunk={"max_tokens": 32})


@pytest.fixture
def labelled(tmp_path):
    """`labelled({question: gold documents})` gives a BEIR folder. Each gold answer is its question."""

    def labelled(gold):
        folder = tmp_path / "labelled"
        (folder / "qrels").mkdir(parents=True, exist_ok=True)
        queries = [{"_id": text, "text": text, "metadata": {"answers": [text]}} for text in gold]
        (folder / "queries.jsonl").write_text("\n".join(map(json.dumps, queries)))
        qrels = [f"{text}\t{document}\t1\n" for text in gold for document in gold[text]]
        (folder / "qrels" / "test.tsv").write_text("".join(qrels))
        return folder

    return labelled

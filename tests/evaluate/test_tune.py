import json
import random

import pytest

from psirag_ops.errors import InputError
from psirag_ops.search.weights import DEFAULTS, Weights
from tests.support.corpus import psirag, sample_documents

pytestmark = pytest.mark.usefixtures("arrow_checks")


def write_dataset(folder, questions):
    (folder / "qrels").mkdir(parents=True)
    lines = [json.dumps({"_id": str(n), "text": text}) for n, (text, _) in enumerate(questions)]
    (folder / "queries.jsonl").write_text("\n".join(lines))
    (folder / "qrels" / "test.tsv").write_text(
        "".join(f"{n}\t{d}\t1\n" for n, (_, d) in enumerate(questions))
    )
    return folder


def misleading(count):
    """A page whose title has the question's words is only ever a stub, which the defaults cannot know."""
    rng, documents, questions = random.Random(0), [], []
    for number in range(count):
        name = " ".join("".join(rng.choices("bcdfgklmnprstvz", k=6)) for _ in range(2))
        filler = "Here follow the notes that the night crew wrote down after the weekly round of the plant."
        documents.append({"id": f"page{number}", "text": f"{filler} They cover {name}."})
        documents.append({"id": f"stub{number}", "text": f"{name} goes here."})
        questions.append((f"where is {name}", f"page{number}"))
    return documents, questions


def test_weights_that_gain_are_stored_used_carried_to_a_refresh_and_reset(build, tmp_path):
    documents, questions = misleading(50)
    corpus = build(documents)

    def firsts():
        with corpus.open() as index:
            return sum(index.search(text, 1)[0].document_id == gold for text, gold in questions[40:])

    before = firsts()
    report = psirag("tune", write_dataset(tmp_path, questions[:40]), "--index", corpus.folder)
    assert report["kept"]
    assert report["tuned"]["ndcg@10"] > report["default"]["ndcg@10"] + 0.1
    corpus.refresh([*documents, *sample_documents(2)])
    assert firsts() >= 8 > 3 > before
    psirag("tune", "--index", corpus.folder, "--reset")
    assert firsts() < 3


@pytest.fixture(scope="module")
def easy(build):
    return build(sample_documents(40))


def test_weights_that_do_not_gain_are_not_stored(easy, tmp_path):
    dataset = write_dataset(tmp_path, [(f"code{n}x", f"d{n}") for n in range(24)])
    assert not psirag("tune", dataset, "--index", easy.folder)["kept"]
    with easy.open() as index:
        assert index.status().manifest.ranker is None


def test_a_model_is_asked_for_one_question_a_chunk(easy, scripted):
    server = scripted(lambda call: {"question": f"Which record says {call.user[:40]}?"})
    model = "--llm-url", server.url, "--llm-model", server.model
    report = psirag("tune", "--index", easy.folder, "--limit", 24, *model)
    assert (report["queries"], report["labels"], len(server.calls)) == (24, "model-labelled", 24)
    psirag("tune", "--index", easy.folder, "--reset")


def test_too_few_questions_or_none_are_refused(easy, tmp_path):
    with pytest.raises(InputError, match="at least 20 questions"):
        psirag("tune", write_dataset(tmp_path, [("code1x", "d1")]), "--index", easy.folder)
    with pytest.raises(InputError, match="--llm-url"):
        psirag("tune", "--index", easy.folder)


def test_weights_for_other_signals_are_ignored(easy):
    with easy.open() as index:
        manifest = index.status().manifest
    doubled = {name: 2 * weight for name, weight in DEFAULTS.to_json().items()}
    assert Weights.of(manifest.model_copy(update={"ranker": doubled})).to_json() == doubled
    assert Weights.of(manifest.model_copy(update={"ranker": doubled | {"match.gone": 1}})) == DEFAULTS

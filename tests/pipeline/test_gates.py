import json

import pytest

from psirag_ops import InputError, RefusedError
from psirag_ops.pipeline.refresh import plan
from tests.support.corpus import sample_documents

pytestmark = pytest.mark.usefixtures("arrow_checks")


def live(corpus):
    with corpus.open() as index:
        return index.status().manifest


@pytest.mark.parametrize(
    ("kept", "message"), [(4, "lost 6 of its 10"), (0, "is empty"), (None, "does not exist")]
)
def test_a_source_that_lost_too_much_is_refused_until_confirmed(build, kept, message):
    corpus = build(sample_documents(10))
    corpus.source.unlink() if kept is None else corpus.write(sample_documents(kept))
    with pytest.raises(RefusedError, match=message):
        corpus.refresh()
    assert live(corpus).documents == 10
    assert corpus.refresh(confirmed=True).documents == (kept or 0)


def test_losing_exactly_half_passes_and_a_plan_warns_of_more(build):
    corpus = build(sample_documents(10))
    assert corpus.refresh(sample_documents(5)).deleted == 5
    corpus.write(sample_documents(1))
    assert "lost 4 of its 5" in plan(corpus.settings()).refusal


def test_an_empty_first_source_says_what_was_skipped(build):
    corpus = build()
    corpus.source.write_text("{broken\n")
    with pytest.raises(RefusedError, match=r"source\.jsonl"):
        corpus.refresh()


def test_a_field_that_no_document_has_cannot_partition(build):
    with pytest.raises(InputError, match="taem"):
        build(sample_documents(3), partition_by="taem")


def test_canaries_block_a_version_whose_recall_drops(build, tmp_path):
    (tmp_path / "qrels").mkdir()
    (tmp_path / "qrels" / "test.tsv").write_text("query-id\tcorpus-id\tscore\nq1\td1\t1\nq2\td2\t1\n")
    queries = [json.dumps({"_id": f"q{number}", "text": f"code{number}x"}) for number in (1, 2)]
    (tmp_path / "queries.jsonl").write_text("\n".join(queries))
    documents = sample_documents(30)
    corpus = build(documents, refresh={"canaries": tmp_path}, search={"mode": "bm25"})
    assert corpus.refresh(documents[:-1]).version == 2
    documents[1]["text"] = "Access denied."
    with pytest.raises(RefusedError, match=r"from 1\.000 to 0\.500"):
        corpus.refresh(documents)
    assert live(corpus).version == 2
    assert corpus.refresh(confirmed=True).version == 3

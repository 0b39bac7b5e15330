import pytest

from psirag_ops.errors import InputError
from psirag_ops.evaluate.dataset import load_dataset

QUERIES = '{"_id": "1", "text": "Who?"}\n{"_id": "2", "text": "Où\u2028ça ?"}\n'
QRELS = "query-id\tcorpus-id\tscore\n1\t007\t1\n2\tNA\t2\n"


@pytest.fixture
def saved(tmp_path):
    def saved(queries=QUERIES, qrels=QRELS, encoding="utf-8"):
        (tmp_path / "qrels").mkdir(exist_ok=True)
        (tmp_path / "queries.jsonl").write_bytes(queries.encode(encoding))
        (tmp_path / "qrels" / "test.tsv").write_bytes(qrels.encode(encoding))
        return tmp_path

    return saved


@pytest.mark.parametrize(
    "files",
    [
        {},
        {"encoding": "utf-8-sig"},
        {"queries": QUERIES.replace("\n", "\r\n\r\n"), "qrels": QRELS.replace("\n", "\r\n") + "\t\t\r\n"},
        {"queries": QUERIES.replace('"_id": "1"', '"id": 1').rstrip()},
        {"queries": QUERIES + '{"_id": "of another split", "text": ""}\n'},
        {"qrels": "1\t007\t1\n2\tNA\t2"},
        {"qrels": "1 0 007 1\n2 Q0 NA 2\n"},
        {"qrels": "1\t0\t007\t1\n2\t0\tNA\t2\n"},
        {"qrels": '\tcorpus_id\tQuery ID\tscore\n0\t007\t1\t1.0\n1\t"NA"\t2\t2.0\n'},
        {"qrels": QRELS + "1\tjudged irrelevant\t0\n2\tspam\t-1\n"},
    ],
)
def test_files_as_people_save_them(saved, files):
    questions = load_dataset(saved(**files)).questions
    expected = [("1", "Who?", {"007": 1}), ("2", "Où\u2028ça ?", {"NA": 2})]
    assert [(question.id, question.text, question.gold) for question in questions] == expected


def test_a_document_id_may_be_a_path_with_spaces(saved):
    assert load_dataset(saved(qrels="1\treports/Q1 2024.pdf\t1\n")).gold == {"reports/Q1 2024.pdf"}


@pytest.mark.parametrize(
    ("fields", "answers"),
    [
        ('"metadata": {"answers": ["Ada", 1815]}', ("Ada", "1815")),
        ('"answer": "Ada"', ("Ada",)),
        ('"a": 1', ()),
    ],
)
def test_gold_answers(saved, fields, answers):
    folder = saved(f'{{"_id": "1", "text": "Who?", {fields}}}', "1\td\t1")
    assert load_dataset(folder).questions[0].answers == answers


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"queries": QUERIES + '{"_id": "3", "te'}, "queries.jsonl, line 3 is not valid JSON"),
        ({"queries": '["Who?"]'}, "line 1 must be an object"),
        ({"queries": '{"_id": "1", "question": "Who?"}'}, 'line 1 needs a "text"'),
        ({"queries": QUERIES + '{"_id": "1", "text": "When?"}'}, "line 3: the id '1' is already used"),
        ({"qrels": QRELS + "9\td\t1\n"}, "1 questions that queries.jsonl lacks, such as '9'"),
        ({"qrels": QRELS + "1\td\tyes\n"}, "test.tsv, line 4 must hold"),
        ({"qrels": "1,007,1\n"}, "line 1 must hold .* separated by tabs"),
        ({"qrels": "query-id\tcorpus-id\tscore\n"}, "marks no document as relevant"),
        ({"qrels": ""}, "marks no document as relevant"),
        ({"encoding": "utf-16"}, "save it as UTF-8"),
    ],
)
def test_bad_files_are_refused_with_the_place(saved, files, message):
    with pytest.raises(InputError, match=message):
        load_dataset(saved(**files))


def test_a_wrong_folder_or_split_says_what_is_expected(saved, tmp_path):
    with pytest.raises(InputError, match=r"a data set is a folder with queries\.jsonl"):
        load_dataset(tmp_path / "nowhere")
    with pytest.raises(InputError, match="choose --split from: test"):
        load_dataset(saved(), "dev")

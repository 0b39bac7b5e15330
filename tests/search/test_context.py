import json
from collections import Counter

import pytest
from typer.testing import CliRunner

from psirag_ops.errors import InputError
from psirag_ops.search.context.breadth import Breadth, breadth_of
from tests.support.corpus import sample_documents

BROAD, ON_A_SUBJECT, FACTUAL = (
    "What are the main themes?",
    "Summarise the violin concert",
    "Which has code7x?",
)
LONG = " ".join(
    f"Valve {number} of the Fenwick works was serviced by crew {number * 7}." for number in range(60)
)
DOCUMENTS = [
    *(record | {"team": f"t{number % 5}"} for number, record in enumerate(sample_documents(120))),
    {"id": "long", "title": "Service log", "text": LONG},
    {"id": "copy", "text": sample_documents(8)[7]["text"]},
    {"id": "hidden", "text": "Zanzibar violin concert: the Zanzibar choir sang opera.", "readers": ["hr"]},
]
TEXTS = {record["id"]: record["text"] for record in DOCUMENTS}


@pytest.fixture(scope="module")
def corpus(build):
    return build(DOCUMENTS)


@pytest.fixture(scope="module")
def index(corpus):
    with corpus.open() as opened:
        yield opened


@pytest.fixture(scope="module")
def count(index):
    from psirag_ops.embed.encoder import query_encoder

    tokenizer = query_encoder(index.status().manifest.encoder).tokenizer
    return lambda text: len(tokenizer.encode(text, add_special_tokens=False))


@pytest.mark.parametrize(
    ("breadth", "questions"),
    [
        (
            Breadth.WHOLE,
            "Summarise this meeting|What are the themes of these reports?|give me an overview"
            "|What is this book about?|What was discussed?|Faça um resumo dos documentos|请总结这些文档"
            "|この会議を要約してください",
        ),
        (
            Breadth.SUBJECT,
            "Summarize the pump incidents|What are the main risks and key findings on chlorine?"
            "|What is the Kestrel project about?|What are the main safety issues?"
            "|Resuma a política de férias|总结华沙的历史",
        ),
        (
            Breadth.FACT,
            "Who founded the supplier of part X-200?|Who sang the theme song of Goldfinger?|the"
            "|What is PEP 632 about?|What's budget.xlsx about?"
            "|Who is the main character of Dune?|When did the talks resume?|华沙有多少人口",
        ),
    ],
)
def test_breadth(breadth, questions):
    assert {each: breadth_of(each) for each in questions.split("|")} == dict.fromkeys(
        questions.split("|"), breadth
    )


@pytest.mark.parametrize("widen", [None, "children", "parents"])
@pytest.mark.parametrize("question", [BROAD, ON_A_SUBJECT, FACTUAL, "Who serviced the Fenwick valves?"])
def test_it_fills_its_budget_with_exact_slices_and_no_repeats(index, count, question, widen):
    for budget in (1, 30, 200, 900):
        found = index.context(question, budget, widen=widen, groups=["hr"])
        assert budget - 80 < found.tokens == count(found.text) <= budget
        assert found.pieces or budget < 60
        assert len({piece.id for piece in found.pieces}) == len(found.pieces)
        for number, piece in enumerate(found.pieces, 1):
            assert piece.render(number) in found.text
            assert piece.sources[0] in piece.render(number).splitlines()[0]
            assert piece.layer or TEXTS[piece.document_id][piece.start : piece.end] == piece.text
        said = Counter(word for piece in found.pieces for word in piece.text.split() if word.endswith("x."))
        assert set(said.values()) <= {1}


def test_a_fact_gets_the_hits_of_a_search_and_a_copy_is_one_piece(index):
    pieces = index.context(FACTUAL, 300).pieces
    assert [piece.id for piece in pieces[:4]] == [hit.id for hit in index.search(FACTUAL, 4)]
    assert {piece.layer for piece in pieces} == {0}
    assert [piece.sources for piece in pieces if "code7x" in piece.text] == [("copy", "d7")]


def test_a_broad_question_gets_an_abstract_of_each_topic(index):
    pieces = index.context(BROAD, 600, groups=["hr"]).pieces
    assert {int(piece.sources[0][1:]) % 5 for piece in pieces if piece.sources[0][1:].isdigit()} == set(
        range(5)
    )
    assert all(piece.layer and set(piece.sources) <= TEXTS.keys() for piece in pieces)


def test_an_overview_of_a_subject_mixes_abstracts_and_chunks(index):
    pieces = index.context(ON_A_SUBJECT, 300).pieces  # in much more, chunks would say all that abstracts do
    assert {piece.layer > 0 for piece in pieces} == {True, False}
    assert all(int(source[1:]) % 5 == 4 for piece in pieces[:2] for source in piece.sources)


def test_widening_adds_relatives(index, corpus):
    children = {node.id: node.children for node in corpus.nodes()}
    chunk, parent = index.context(FACTUAL, 600, widen="parents").pieces[:2]
    assert chunk.id in children[parent.id]
    root, child = index.context(BROAD, 600, widen="children", groups=["hr"]).pieces[:2]
    assert child.id in children[root.id]
    assert child.via.startswith("child")


@pytest.mark.parametrize("widen", [None, "children", "parents"])
@pytest.mark.parametrize("question", [BROAD, ON_A_SUBJECT, "Where did the choir sing opera?"])
def test_nothing_out_of_scope_is_in_it(index, question, widen):
    def everything(**scope):
        return index.context(question, 50_000, widen=widen, **scope)

    assert "Zanzibar" in everything(groups=["hr"]).text
    public = everything()
    assert not any(word in json.dumps(public.to_json()) for word in ("Zanzibar", "hidden"))
    assert {source for piece in public.pieces for source in piece.sources} == TEXTS.keys() - {"hidden"}
    team = {source for piece in everything(where="team=t1").pieces for source in piece.sources}
    assert team == {f"d{number}" for number in range(1, 120, 5)}
    assert everything(where="team=none").text == ""


@pytest.mark.parametrize(
    "arguments",
    [{"max_tokens": 0}, {"max_tokens": 10**9}, {"max_tokens": 1.5}, {"widen": "up"}, {"question": " "}],
)
def test_bad_arguments_are_refused(index, arguments):
    with pytest.raises(InputError):
        index.context(**{"question": FACTUAL} | arguments)


def test_the_command_prints_the_text_or_json(index, corpus):
    from psirag_ops.cli import app

    command = ["context", BROAD, "--index", str(corpus.folder), "--max-tokens", "300"]
    expected = index.context(BROAD, 300)
    assert CliRunner().invoke(app, command).stdout == f"{expected.text}\n"
    assert json.loads(CliRunner().invoke(app, [*command, "--json"]).stdout) == expected.to_json()

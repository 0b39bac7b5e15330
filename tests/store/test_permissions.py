"""Random readers, through the real pipeline, on both stores and in every mode."""

import json
import random
import re
from contextlib import ExitStack
from typing import get_args

import pytest

from psirag_ops.pipeline.rollback import roll_back
from psirag_ops.search.outline import outline, tops
from psirag_ops.settings.search import Mode
from tests.support.corpus import TOPICS

pytestmark = pytest.mark.usefixtures("arrow_checks")

GROUPS = ["hr", "legal", "board", "HR"]
SECRET = re.compile(r"zq[a-z]+", re.IGNORECASE)
DOCUMENTS = 48


def secret(number):
    """Letters only and of one length, so that no stemmer or splitter makes one into another."""
    return "Zq" + "".join("bcdfghjklm"[int(digit)] for digit in f"{number:03}") + "x"


def documents(rng):
    """Each has a word of its own in every field, and names that link it to others. Some share a text."""
    records = []
    for number in range(DOCUMENTS):
        words = " ".join(rng.choices(TOPICS[number % len(TOPICS)].split(), k=6))
        word, name = secret(number), f"Northwind{'abcdefgh'[number % 8]} Holdings"
        text = f"The {words} is filed under {word} by {name}. See ticket OPS-{number // 3}00."
        records.append(
            {"id": word, "title": f"{word} report", "text": text, "owner": word, "team": number % 2}
        )
    for number in range(DOCUMENTS, DOCUMENTS + 6):
        text = f"The standard {TOPICS[number % 2]} notice of Northwinda Holdings."
        records.append({"id": secret(number), "text": text, "owner": secret(number), "team": number % 3})
    return records


def with_readers(records, rng):
    return [
        record
        if rng.random() < 0.3
        else record | {"readers": rng.sample(GROUPS, rng.choice([0, 1, 1, 1, 2]))}
        for record in records
    ]


@pytest.fixture(scope="module")
def corpus(store_kind, build, request):
    with ExitStack() as stack:
        settings = {}
        if store_kind == "server":
            servers = request.getfixturevalue("servers")
            settings = servers.settings(stack.enter_context(servers.corpus()))
        yield build(**settings)


def responses(index, query, **caller):
    for mode in get_args(Mode):
        yield index.search(query, 12, mode=mode, **caller).to_json()
    for widen in (None, "children", "parents"):
        yield index.context(query, 600, widen=widen, **caller).to_json()


def check_callers(corpus, records, rng):
    with corpus.open() as index:
        for groups in ([], *(rng.sample(GROUPS, size) for size in (1, 2))):
            team = rng.choice([None, None, 0, 1])
            caller = {"groups": groups, "where": None if team is None else {"team": team}}
            allowed = [
                record
                for record in records
                if ("readers" not in record or set(record["readers"]) & set(groups))
                and team in (None, record["team"])
            ]
            names, hidden = {record["id"] for record in allowed}, [r for r in records if r not in allowed]
            for query in (
                rng.choice(hidden)["text"],
                rng.choice(hidden)["id"],
                "Summarise Northwinda Holdings",
            ):
                shown = json.dumps(list(responses(index, query, **caller)))
                assert names >= {word.capitalize() for word in SECRET.findall(shown)} != set()
            with index.view(**caller) as view:
                shown = repr([*view.scan(), outline(view, tops(view).tolist(), 9, 99)])
            assert {word.capitalize() for word in SECRET.findall(shown)} == names

            # Hidden documents take no places: all that the caller may read is found, among as many hits.
            query = f"{rng.choice(hidden)['text']} Holdings"
            for mode in ("dense", "tree", "bm25", "hybrid", "auto"):
                hits = index.search(query, len(names), mode=mode, **caller)
                assert {at.document_id for hit in hits for at in (hit, *hit.places)} == names, mode


@pytest.mark.parametrize("seed", range(3))
def test_no_response_has_a_word_of_a_hidden_document_and_no_readable_one_is_lost(corpus, seed):
    """One corpus serves all seeds, so each also shows that the last one's readers are gone."""
    rng = random.Random(seed)
    records = with_readers(documents(random.Random(0)), rng)
    corpus.refresh(records, partition_by="readers" if seed == 2 else None, confirmed=True)
    check_callers(corpus, records, rng)


def test_a_rollback_leaves_the_readers_that_both_versions_allow(corpus):
    def for_both(old, new):
        named = [set(record["readers"]) for record in (old, new) if "readers" in record]
        return old | {"readers": set.intersection(*named)} if named else old

    rng = random.Random(9)
    corpus.refresh(first := with_readers(documents(random.Random(0))[:DOCUMENTS], rng), confirmed=True)
    corpus.refresh(latest := with_readers(documents(random.Random(1))[:DOCUMENTS], rng), confirmed=True)
    roll_back(corpus.settings())
    check_callers(corpus, list(map(for_both, first, latest)), rng)


def test_hidden_documents_change_no_hit_and_no_score(corpus):
    """They define the question's acronym, share its words and links, and hold a copy under a telling name."""
    rng = random.Random(4)
    public = [*documents(rng)[:30], {"id": "leave.md", "text": "Paid time off is thirty days a year."}]
    hidden = [
        {"id": "glossary.md", "text": "Staff earn Paid Time Off (PTO). Northwinda Holdings pays for it."},
        {"id": "plans/layoffs-2031.md", "title": public[3]["title"], "text": public[3]["text"]},
        *(
            {"id": f"h{n}", "text": f"Layoffs at the {TOPICS[n]} works. See ticket OPS-100."}
            for n in range(5)
        ),
    ]
    questions = [
        "How much PTO is there?",
        "What is in layoffs-2031.md?",
        "Which pump seal layoffs does ticket OPS-100 name?",
        "What is the latest invoice of Northwinda Holdings?",
    ]

    def answers(records):
        corpus.refresh(records, confirmed=True)
        with corpus.open() as index:
            found = [index.search(text, 8, mode=mode) for text in questions for mode in ("auto", "hybrid")]
        return [
            [(hit.document_id, hit.via, hit.places, round(hit.score, 3)) for hit in hits] for hits in found
        ]

    alone = answers(public)
    assert answers([*public, *(record | {"readers": ["board"]} for record in hidden)]) == alone
    assert answers([*public, *hidden]) != alone

from collections import Counter
from statistics import fmean

import pytest

from benchmarks.company import company
from psirag_ops.search import search
from psirag_ops.search.auto.postings import MAX_MENTIONS
from psirag_ops.settings.search import SearchSettings
from tests.support.corpus import sample_documents

FILMS = {
    "Salt Road": ("Ilse Marten", "1921 in Graz"),
    "The Long Winter": ("Tomas Vey", "1934 in Brno"),
    **{
        f"{colour} {thing}": (f"{colour[::-1].title()} {thing[::-1].title()}", "1950 in Leeds")
        for colour in ("Amber", "Violet", "Silver")
        for thing in ("Coast", "Garden", "Station")
    },
}
CHAIN = {
    "Zephyr Pump": "The Zephyr Pump is made by Korvo Industries.",
    "Korvo Industries": "Korvo Industries belongs to Halden Trust.",
    "Halden Trust": "Halden Trust is chaired by Mirela Ostrow.",
    "Mirela Ostrow": "Mirela Ostrow lives in Ghent.",
}
CHINESE = {
    "星河水泵": "星河水泵由青山机械制造。",
    "青山机械": "该厂建于一九八五年，创始人是王立。",
    "黑豹队": "黑豹队的防守只丢了三百分。",
    "长江": "长江是亚洲最长的河流。",
}
CHAPTERS = "\n\n".join(
    f"## Part {n}\n\n{record['text']}" for n, record in enumerate(sample_documents(120, 1))
)


def titled(texts, **fields):
    return [{"id": title, "title": title, "text": text, **fields} for title, text in texts.items()]


@pytest.fixture(scope="module")
def index(build):
    films = {film: f"{film} is a film directed by {director}." for film, (director, _) in FILMS.items()}
    directors = {director: f"{director} was born in {birth}." for director, birth in FILMS.values()}
    everywhere = [
        r | {"text": f"{r['text']} Copyright Acme Corp."} for r in sample_documents(MAX_MENTIONS + 20)
    ]
    documents = [
        *titled(films | directors | CHAIN | CHINESE),
        *everywhere,
        *titled({"Kiln Nine": "Kiln Nine is run as the Ember Handbook says. Copyright Acme Corp."}),
        *titled({"Ember Handbook": f"It was written by Noor Grant.\n\n{CHAPTERS}"}),
        *titled({"Project Lantern": "Project Lantern is led by Wanda Quill."}, readers=["board"]),
        *titled({"Wanda Quill": "Wanda Quill sits in room nine."}),
    ]
    with build(documents).open() as index:
        yield index


def by_document(hits):
    return {hit.document_id: hit for hit in reversed(hits)}


@pytest.mark.parametrize("case", [str, str.lower, str.upper])
def test_a_bridge_is_followed_and_explained(index, case):
    hits = by_document(index.search(case("Where was the director of Salt Road born?"), 2))
    assert hits.keys() == {"Salt Road", "Ilse Marten"}
    assert hits["Ilse Marten"].via == "linked from Salt Road by 'Ilse Marten'"
    assert hits["Ilse Marten"].to_json()["link"]["node"] == hits["Salt Road"].id
    assert hits["Salt Road"].link is None


def test_a_comparison_covers_both_sides(index):
    hits = index.search("Which film has the director who was born first, Salt Road or The Long Winter?", 4)
    assert by_document(hits).keys() == {"Salt Road", "Ilse Marten", "The Long Winter", "Tomas Vey"}


@pytest.mark.parametrize("hops", [0, 1, 2, 3])
def test_as_many_links_are_followed_as_the_setting_allows(index, hops):
    hits = index.search(
        "In which city does the head of the owner of the maker of the Zephyr Pump live?", hops=hops
    )
    chain = [hit.document_id for hit in hits if hit.link and hit.document_id in CHAIN]
    assert set(chain) == set(list(CHAIN)[1 : hops + 1])


def test_a_name_that_is_everywhere_links_nothing(index):
    hits = index.search("Who runs Kiln Nine?", 100)
    assert "Kiln Nine" in by_document(hits[:2])
    assert not any("Acme" in hit.link.name for hit in hits if hit.link)


def test_a_link_to_a_long_document_reaches_its_beginning(index):
    hits = index.search("Who is the author of the rules for Kiln Nine?", 3)
    assert [hit.link.name for hit in hits if "Noor Grant" in hit.text] == ["Ember Handbook"]


def test_chinese_is_found_and_linked_with_an_english_encoder(index):
    assert index.search("哪条河流最长？", 1)[0].document_id == "长江"
    assert index.search("哪条河流最长？", 1, mode="hybrid")[0].document_id == "长江"
    hits = by_document(index.search("星河水泵的厂家是谁创办的？", 2))
    assert hits["青山机械"].via == "linked from 星河水泵 by '青山机械'"


def test_no_link_leads_from_or_to_a_hidden_document(index):
    question = "Where does the leader of Project Lantern sit?"
    assert (
        by_document(index.search(question, groups=["board"]))["Wanda Quill"].link.title == "Project Lantern"
    )
    for asked in question, "What does Wanda Quill lead?":
        assert "Lantern" not in str(index.search(asked, 1000).to_json())


def test_calls_to_the_store_are_few_and_do_not_grow_with_the_candidates(index):
    calls = Counter()

    class Counting:
        def __getattr__(self, name):
            calls[name] += 1
            return getattr(view, name)

    with index.view() as view:
        question = "Which film has the director who was born first, Salt Road or The Long Winter?"
        search(Counting(), question, 5, SearchSettings(candidates=200))
    del calls["manifest"], calls["encoder_file"]
    assert calls.keys() == {"linked", "nearest", "keywords", "evidence"}
    assert calls.total() <= 4 + 2 * 2


def test_documents_without_titles_link_by_codes_files_and_people(build):
    documents, questions = company(100, seed=1)
    questions = [(text, gold) for text, gold in questions if len(gold) == 2]

    def recall(**settings):
        found = index.search_many([text for text, _ in questions], **settings)
        pairs = zip(found, questions, strict=True)
        return fmean(len(gold & by_document(hits).keys()) / len(gold) for hits, (_, gold) in pairs)

    with build(documents).open() as index:
        assert recall() > 0.85 > 0.6 > recall(hops=0)


def test_a_reranker_leaves_a_linked_hit_in_its_place(index):
    question = "Where was the director of Salt Road born?"
    hits = index.search(question, 2, reranker="cross-encoder/ms-marco-MiniLM-L6-v2")
    assert [(hit.document_id, hit.via.endswith("reranked")) for hit in hits] == [
        ("Salt Road", True),
        ("Ilse Marten", False),
    ]

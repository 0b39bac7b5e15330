"""Files with the default encoder: what documents are called, and how they point at each other."""

import pytest

FILLER = "Each party bears its own costs, keeps its records for seven years and acts in good faith. " * 14
PAGES = {
    "badges": "Lost badges are replaced at the front desk for ten euros.",
    "parking": "The garage opens at six, and bicycles go in the basement.",
    "printers": "The printers on the second floor take toner from the blue cupboard.",
    "recycling": "Glass and paper are collected on Thursdays.",
    "kitchen": "The dishwasher runs every evening.",
}
FILES = {
    "Suppliers/Brindle Castings.md": "Payment terms are 45 days. Deliveries come on Tuesdays.",
    "Suppliers/Oakhurst Resins.md": "Payment terms are 14 days.",
    "2025_Quillon_service_agreement_final.txt": "The provider answers calls within four hours.",
    "peps/pep-0632.txt": "The distutils module is deprecated and will be removed.",
    "peps/index.txt": "PEP 632 is about packaging, and PEP 632 was accepted. See PEP 632.",
    "glossary.md": "# Glossary\n\nThe Quiet Working Allowance (QWA) is one of our terms.",
    "benefits/focus.md": "# Focus\n\nThe quiet working allowance gives everyone six free afternoons.",
    "prices/2023.md": "# Canteen prices 2023\n\nThe price of a canteen lunch is 5 euros.",
    "prices/2025.md": "# Canteen prices 2025\n\nA lunch costs 7 euros, with a drink and a piece of fruit.",
    "README.md": "# Office guide\n\nThe wifi password is changed monthly by the office manager.\n\n"
    + "\n".join(f"- [{page.title()}](office/{page}.md)" for page in PAGES),
    **{f"office/{page}.md": f"# {page.title()}\n\n{text}" for page, text in PAGES.items()},
    **{
        f"contracts/{firm}.md": f"# {firm} lease\n\n## 2. Leaving early\n\nA tenant leaving before the term "
        f"ends owes what section 4.2 sets out.\n\n## 3. General\n\n{FILLER}\n\n{FILLER}\n\n"
        f"## 4.2 Sums\n\nIt comes to {months} months of rent.\n\n## 5. Other\n\n{FILLER}\n\n{FILLER}"
        for firm, months in (("Alder", "three"), ("Birch", "nine"))
    },
}


@pytest.fixture(scope="module")
def index(build, tmp_path_factory):
    source = tmp_path_factory.mktemp("company")
    for name, text in FILES.items():
        (source / name).parent.mkdir(exist_ok=True)
        (source / name).write_text(text)
    corpus = build(source=str(source), embed={})
    corpus.refresh()
    with corpus.open() as index:
        yield index


@pytest.mark.parametrize(
    ("question", "document"),
    [
        ("What are the payment terms of Brindle Castings?", "Suppliers/Brindle Castings.md"),
        ("Quillon", "2025_Quillon_service_agreement_final.txt"),
        ("What is PEP 632 about?", "peps/pep-0632.txt"),
        ("Does kitchen.md say when the garage opens?", "office/kitchen.md"),
        ("What is the current price of a canteen lunch?", "prices/2025.md"),
        ("What is the price of a canteen lunch in 2023?", "prices/2023.md"),
    ],
)
def test_the_document_that_a_question_means_comes_first(index, question, document):
    assert index.search(question)[0].document_id == document


def test_a_lookup_is_not_an_overview(index):
    assert index.context("What is PEP 632 about?", 200).pieces[0].document_id == "peps/pep-0632.txt"


def test_an_acronym_finds_what_only_spells_it_out(index):
    hits = index.search("What does the QWA give me?", 2)
    assert {hit.document_id for hit in hits} == {"glossary.md", "benefits/focus.md"}


def test_a_table_of_contents_makes_no_page_likely(index):
    first, *others = index.search("Who changes the wifi password?")
    assert first.document_id == "README.md"
    assert first.score > 0.6
    assert max(hit.score for hit in others) < 0.1


def test_a_section_reference_leads_within_its_own_document(index):
    hits = index.search("What does a tenant of the Birch lease owe for leaving before the term ends?", 4)
    assert "nine months" in " ".join(hit.text for hit in hits)
    cited = [hit for hit in hits if hit.link and hit.link.name == "section 4.2"]
    assert all(hit.document_id == hit.link.document_id for hit in cited)

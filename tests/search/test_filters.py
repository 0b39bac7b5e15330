import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from psirag_ops.errors import InputError
from psirag_ops.store.scope import Facets, Scope

FIELDS = {
    "team": "Ops",
    "city": unicodedata.normalize("NFD", "Zürich"),
    "date": "2026/03/14",
    "amount": "£1,250.50",
    "rate": 0.125,
    "postcode": 2134,
    "release": "1.10",
    "url": "https://wiki.example/hr/leave",
    "body": "x/" * 2_000_000,
    "_shown": {"rate": "12.5%", "postcode": "02134"},
}
FACETS = Facets.of("PEPs/Final/pep-0632.rst", "Distutils", "PEPs/Final/pep-0632.rst", FIELDS)


def holds(where, facets=FACETS):
    return all(map(facets.satisfy, Scope.of(where=where).conditions))


@pytest.mark.parametrize(
    "where",
    [
        *["team=ops", "TEAM=OPS|dev", "city=zürich", "title=distutils"],
        *["date>=2026-03-01", "date<=14 March 2026", "date=2026-03-14"],
        *["amount>=1000", "amount=1250.5", "amount=£1,250.50", "amount<1,300"],
        *["rate=12.5%", "rate=0.125", "rate>10%", "postcode=02134", "postcode<3000"],
        *["source=peps/*", "source=hr/*|peps/final/*", "document_id=peps/final/PEP-06*", "source=p*"],
        "url=https://wiki.example/hr/*",
    ],
)
def test_a_value_matches_however_it_is_written(where):
    assert holds(where)


@pytest.mark.parametrize(
    "where",
    ["team=op", "date>2026-03-14", "amount=€1,250.50", "release=1.1", "source=pep/*", "source=final/*"],
)
def test_another_value_does_not(where):
    assert not holds(where)


@given(st.text("abé/", min_size=1, max_size=20), st.text("abé/", max_size=3), st.integers(0, 20))
def test_a_prefix_matches_just_the_paths_that_begin_with_it(path, tail, cut):
    prefix = path[:cut] + tail
    assert holds({"source": f"{prefix}*"}, Facets.of("d", "", path, {})) == path.startswith(prefix)


@pytest.fixture(scope="module")
def index(build):
    documents = [
        {"id": "hr/leave.md", "text": "Leave is thirty days.", "department": "People"},
        {"id": "hr-old/leave.md", "text": "Leave was twenty days.", "department": "People"},
        {"id": "board.md", "text": "Leave will be cut.", "merger_target": "Acme", "readers": ["board"]},
    ]
    with build(documents).open() as index:
        yield index


def test_folders_and_prefixes_in_a_search(index):
    def found(where):
        return {hit.document_id for hit in index.search("leave", where=where)}

    assert found("document_id=HR/*") == {"hr/leave.md"}
    assert found("document_id=hr*") == found("department=people") == {"hr/leave.md", "hr-old/leave.md"}
    assert found("department=legal") == set()


def test_an_unknown_field_is_an_error_that_names_the_near_ones(index):
    with pytest.raises(InputError, match="did you mean 'department'"):
        index.search("leave", where="departmnet=people")
    with pytest.raises(InputError, match="holds no number"):
        index.context("leave", where="department>=3")


def test_a_field_of_hidden_documents_is_neither_known_nor_offered(index):
    assert index.search("leave", where="merger_target=acme", groups=["board"])
    for field in "merger_target", "merger_targe":
        with pytest.raises(
            InputError, match="there are fields such as 'department', 'document_id', 'source'"
        ):
            index.search("leave", where=f"{field}=acme")

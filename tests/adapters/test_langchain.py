import asyncio
from importlib.util import find_spec

import pytest

from tests.support.require import require
from tests.support.serving import SECRET


@pytest.fixture
def retriever(guarded):
    require(find_spec("langchain_core"), "needs the `langchain` extra")
    from psirag_ops.adapters.langchain import PsiragRetriever

    with guarded.open() as index:
        yield lambda **fields: PsiragRetriever(index=index, **fields)


def test_documents_carry_their_hit(guarded, retriever):
    with guarded.open() as index:
        hits = index.search("code9x", 3)
    documents = retriever(k=3).invoke("code9x")
    assert [(document.id, document.page_content) for document in documents] == [
        (hit.id, hit.text) for hit in hits
    ]
    assert documents[0].metadata.items() >= {"document_id": "d9", "year": 2009, "version": 1}.items()


def test_it_works_in_a_chain_in_batches_and_asynchronously(retriever):
    chain = retriever(mode="bm25") | (lambda documents: documents[0].metadata["document_id"])
    assert chain.batch(["code1x", "code2x"]) == ["d1", "d2"]
    assert asyncio.run(chain.ainvoke("code3x")) == "d3"


def test_a_call_can_change_the_fields(retriever):
    public = retriever(mode="bm25")
    assert public.invoke(SECRET) == []
    assert len(public.invoke(SECRET, groups=["hr"], k=2)) == 2
    assert len(asyncio.run(public.ainvoke(SECRET, groups=["hr"], where={"year": 2007}))) == 1
    assert len(retriever(mode="bm25", groups=["hr"]).invoke(SECRET)) == 5


def test_a_misspelt_filter_is_not_ignored(retriever):
    with pytest.raises(ValueError, match="filter"):
        retriever(filter={"year": 2001})
    with pytest.raises(ValueError, match="filter"):
        retriever().invoke("pump", filter={"year": 2001})

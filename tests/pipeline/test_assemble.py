from psirag_ops.folder import Folder
from psirag_ops.store.embedded import EmbeddedPublisher
from psirag_ops.text.links import document_keys, text_keys
from tests.support.corpus import sample_documents


def test_batches_change_nothing_and_each_chunk_has_its_own_and_its_documents_links(
    build, monkeypatch, arrow_checks
):
    documents = [
        record | {"title": f"Report {record['id']}", "year": 2020} for record in sample_documents(30)
    ]
    documents += [record | {"id": f"copy-{record['id']}"} for record in documents[::4]]

    def table():
        return EmbeddedPublisher(Folder.at(build(documents).folder)).open(1).nodes.whole

    whole = table()
    monkeypatch.setattr("psirag_ops.pipeline.assemble._BATCH", 7)
    assert table().equals(whole)
    for row in whole.to_pylist()[:30]:
        places = [(each["document_id"], each["title"], each["source"]) for each in row["occurrences"]]
        named = [key for place in places for key in document_keys(*place)]
        assert row["links"] == sorted({*text_keys(row["text"]), *named})

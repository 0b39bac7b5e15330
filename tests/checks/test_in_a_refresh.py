import re
from pathlib import Path

import numpy as np
import pytest

from psirag_ops.embed.encoder import Encoder
from psirag_ops.errors import RefusedError
from psirag_ops.store.embedded import EmbeddedPublisher
from tests.support.corpus import sample_documents


def report_named_in(refusal):
    return Path(re.search(r"The report is (.*report\.md)", str(refusal.value))[1]).read_text()


def test_a_bad_vector_blocks_the_version_and_the_named_remedy_clears_it(evaluator, build, monkeypatch):
    corpus = build(sample_documents(20))
    with monkeypatch.context() as patch:
        patch.setattr(
            Encoder, "documents", lambda self, texts: np.full((len(texts), 384), np.nan, np.float32)
        )
        with pytest.raises(RefusedError, match=r"every vector is finite.*in 'd20'") as refusal:
            corpus.refresh(sample_documents(21))
    assert "**Failed: chunks' vectors.**" in report_named_in(refusal)
    with corpus.open() as index:
        assert index.status().live == 1

    for segment in Path(re.search(r"remove the cache (\S+)", str(refusal.value))[1]).iterdir():
        segment.unlink()
    corpus.refresh()
    with corpus.open() as index:
        assert index.status().manifest.documents == 21


def test_a_store_that_lost_a_node_is_not_switched_to(build, monkeypatch):
    corpus, counts = build(sample_documents(20)), EmbeddedPublisher.counts
    monkeypatch.setattr(EmbeddedPublisher, "counts", lambda *a: {k: n - 1 for k, n in counts(*a).items()})
    with pytest.raises(RefusedError, match="every store holds") as refusal:
        corpus.refresh(sample_documents(21))
    assert "**Failed: stores.**" in report_named_in(refusal)
    with corpus.open() as index:
        assert index.status().live == 1


def test_partitions_long_documents_and_copies_pass_every_suite(build):
    documents = [record | {"team": number % 3} for number, record in enumerate(sample_documents(40))]
    book = " ".join(record["text"] for record in documents)
    documents += [{"id": f"book{team}", "text": book, "team": team} for team in (0, 1)]
    documents.append({"id": "alone", "text": "One chunk.", "team": 9})
    corpus = build(documents, partition_by="team", chunk={"max_tokens": 48}, tree={"max_children": 4})
    (report,) = corpus.folder.glob("runs/*/checks/report.md")
    headings = re.findall(r"^## (.*)", report.read_text(), re.MULTILINE)
    assert {"Chunks", "Chunks' vectors", "Tree", "Abstracts", "Stores", "Quality"} <= set(headings)
    assert "No check has failed" in report.read_text()

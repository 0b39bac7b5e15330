"""An encoder behind a URL: a real llama-server, and a scripted server for faults."""

import os
import subprocess
import sys

import numpy as np
import pytest

from psirag_ops.embed.describe import describe_encoder
from psirag_ops.embed.encoder import document_encoder, query_encoder
from psirag_ops.errors import InputError, UnavailableError
from psirag_ops.folder import Folder
from psirag_ops.llm.errors import RejectedError, ReplyError
from psirag_ops.settings.embed import EmbedSettings
from tests.support.corpus import sample_documents
from tests.support.encoder import MINILM
from tests.support.llama import running_embedder
from tests.support.scripted import DROP, Error, Raw

pytestmark = pytest.mark.usefixtures("short_waits", "arrow_checks")

KEY = "test-embedding-key"


@pytest.fixture
def encoder(tmp_path):
    def encoder(server, **changes):
        settings = EmbedSettings(**{"url": server.url, "model": server.model} | changes)
        return document_encoder(describe_encoder(settings, Folder.at(tmp_path)), 0, settings)

    return encoder


@pytest.fixture(scope="module")
def minilm(tmp_path_factory):
    with running_embedder(tmp_path_factory.mktemp("llama") / "server.log", KEY) as server:
        yield server


def run_psirag(*words, **variables):
    command = [sys.executable, "-m", "psirag_ops", *words]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


def cosine(one, other):
    return one @ other / np.linalg.norm(one) / np.linalg.norm(other)


@pytest.mark.services
def test_llama_server_gives_the_models_own_vectors_and_its_limit_is_found(minilm, encoder, tmp_path):
    served = encoder(minilm, api_key=KEY, tokenizer=MINILM)
    local = query_encoder(describe_encoder(EmbedSettings(model=MINILM), Folder.at(tmp_path)))
    texts = [record["text"] for record in sample_documents(40)]
    assert (served.documents(texts) * local.documents(texts)).sum(axis=1).min() > 0.99
    assert 510 <= served.info.max_tokens <= 512
    start = "The pump leaks at its seal. " * 80
    ends = served.documents(
        [start + end * 80 for end in ("A violin plays in the opera. ", "The pump leaks. ")]
    )
    assert ends[0] @ ends[1] < 0.9


@pytest.mark.services
def test_the_commands_index_and_search_through_llama_server_and_store_no_key(minilm, build):
    corpus, key = build(), {"PSIRAG_EMBED_API_KEY": KEY}
    corpus.write({"a": "The violin concert was sold out.", "b": "The pump's seal leaks.", "c": "Taxes rose."})
    served = "--embed-url", minilm.url, "--embed-model", minilm.model
    assert run_psirag("index", corpus.source, "--index", corpus.folder, *served, **key).returncode == 0
    search = "search", "music", "--index", corpus.folder, "--mode", "dense", "-k", "1"
    assert "violin" in run_psirag(*search, **key).stdout
    assert "PSIRAG_EMBED_API_KEY" in run_psirag(*search).stderr
    assert not any(KEY.encode() in path.read_bytes() for path in corpus.folder.rglob("*") if path.is_file())


@pytest.mark.parametrize("flavour", ["vllm", "plain", "ollama"])
def test_no_text_loses_its_end_whether_the_server_refuses_or_cuts(scripted_embedder, encoder, flavour):
    server = scripted_embedder(flavour=flavour, context=200)
    served = encoder(server)
    assert 140 <= served.info.max_tokens <= 160
    long = " ".join(f"w{number}" for number in range(450))
    (vector, short), query = served.documents([long, "two words"]), served.query("a " * 210 + "b " * 210)
    assert cosine(vector, server.vector(long)) > 0.98
    assert cosine(short, server.vector("two words")) > 0.999
    assert cosine(query, server.vector("a b")) > 0.98


@pytest.mark.parametrize(
    "fault",
    [
        Error(429, headers={"Retry-After": "0.1"}),
        Error(500),
        Error(503),
        Error(400, "encoding_format must be float"),
        DROP,
        Raw(b"<html>"),
        Raw(b'{"data": [{"embedding": [1.0]}]}'),
    ],
)
def test_a_fault_is_retried(scripted_embedder, encoder, fault):
    server = scripted_embedder()
    served, first = encoder(server), len(server.calls)
    server.script = lambda call: fault if call.number == first else None
    assert cosine(served.query("some words"), server.vector("some words")) > 0.999


def test_batches_shrink_for_a_server_that_takes_few_texts_and_keep_their_order(scripted_embedder, encoder):
    server, texts = scripted_embedder(most_texts=10), [f"text {number}" for number in range(100)]
    vectors = encoder(server).documents(texts)
    assert min(cosine(v, server.vector(text)) for v, text in zip(vectors, texts, strict=True)) > 0.999


def test_a_vector_that_is_not_finite_is_an_error(scripted_embedder, encoder):
    server = scripted_embedder()
    served = encoder(server)
    server.vector = lambda text: np.full(128, np.nan, np.float32)
    with pytest.raises(ReplyError, match="not finite"):
        served.query("words")


def test_a_replica_with_other_weights_or_none_is_passed_over(scripted_embedder, encoder):
    right, wrong, lost = scripted_embedder(), scripted_embedder(weights=1), scripted_embedder()
    encoder(right)
    lost.stop()
    texts = [f"text {number}" for number in range(200)]
    vectors = encoder(right, url=f"{right.url},{wrong.url},{lost.url}").documents(texts)
    assert wrong.calls
    assert min(cosine(v, right.vector(text)) for v, text in zip(vectors, texts, strict=True)) > 0.999


def test_another_model_behind_the_url_fails_queries_until_the_corpus_is_embedded_again(
    scripted_embedder, build
):
    server = scripted_embedder()
    corpus = build(sample_documents(20), embed=server.embed)
    with corpus.open() as index:
        server.weights = 1
        with pytest.raises(RejectedError, match="psirag index"):
            index.search("code7x", mode="dense")
    assert corpus.refresh().embedded >= 20
    with corpus.open() as index:
        assert index.search(sample_documents(8)[7]["text"], mode="dense")[0].document_id == "d7"
    server.weights = 0
    assert corpus.refresh().embedded == 0


def test_a_moved_server_embeds_nothing_and_a_lost_one_holds_up_no_revocation(scripted_embedder, build):
    old, new = scripted_embedder(), scripted_embedder()
    corpus = build(sample_documents(20), embed=old.embed)
    old.stop()
    with pytest.raises(UnavailableError):
        corpus.refresh(embed={"url": f"{old.url}/other", "model": old.model, "patience": 0})
    corpus.defaults["embed"] = new.embed | {"patience": 0}
    assert corpus.refresh().embedded == 0
    with corpus.open() as index:
        assert index.search(sample_documents(8)[7]["text"], mode="dense")[0].document_id == "d7"
    new.stop()
    corpus.refresh(read={"readers": {"*": ["hr"]}})
    with corpus.open() as index:
        assert not index.search("code7x", mode="bm25")


@pytest.mark.parametrize("pattern", ["*.json", "*.tokenizer"])
def test_a_damaged_pin_costs_no_vector(scripted_embedder, build, pattern):
    server = scripted_embedder()
    corpus = build(sample_documents(20), embed=server.embed)
    for path in (corpus.folder / "encoders").glob(pattern):
        path.write_bytes(path.read_bytes()[:20])
    exact = server.vector
    server.vector = lambda text: exact(text) + np.float32(0.01)  # a GPU does not repeat itself exactly
    corpus.refresh(sample_documents(21))
    assert 0 < corpus.report.embedded < 10


def test_the_served_name_gives_the_tokenizer_and_prompts_if_it_can(
    scripted_embedder, encoder, tiny_encoder, tmp_path
):
    (folder := tmp_path / "model").mkdir()
    (folder / "tokenizer.json").write_bytes(Folder.at(tiny_encoder).read("tokenizer.json"))
    (folder / "config_sentence_transformers.json").write_text('{"prompts": {"query": "Ask: "}}')
    server = scripted_embedder(model=str(folder), context=300)
    served = encoder(server)
    served.query("why")
    assert (served.info.max_tokens, server.calls[-1].body["input"][0]) == (300, "Ask: why")
    with pytest.raises(InputError, match=r"embed\.tokenizer"):
        encoder(server, tokenizer="nowhere")

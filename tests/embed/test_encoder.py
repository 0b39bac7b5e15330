import json
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from sentence_transformers import SentenceTransformer

from psirag_ops import PsiragError
from psirag_ops.embed.describe import describe_encoder
from psirag_ops.embed.encoder import Encoder, query_encoder
from psirag_ops.embed.model import precision
from psirag_ops.embed.torch_model import TorchModel
from psirag_ops.folder import Folder
from psirag_ops.settings.embed import ENGLISH_MODEL, EmbedSettings
from tests.support.encoder import MINILM

TEXTS = ["Valves leak.", "The harvest was late because of rain. " * 20, "Ein Konzert <|endoftext|> 北京", "a"]


def describe(tmp_path, **settings):
    return describe_encoder(EmbedSettings(**settings), Folder.at(tmp_path / "pins"))


@pytest.mark.parametrize("model", [MINILM, ENGLISH_MODEL])
@pytest.mark.parametrize("load", [query_encoder, lambda info: Encoder(info, TorchModel.load(info))])
def test_the_tuned_paths_give_the_vectors_of_stock_float32(tmp_path, model, load):
    stock = SentenceTransformer(model, device="cpu", model_kwargs={"dtype": torch.float32})
    expected = stock.encode(TEXTS, normalize_embeddings=True)
    threads = torch.get_num_threads()
    encoder = load(describe(tmp_path, model=model))
    vectors = encoder.documents(TEXTS)
    assert vectors.dtype == np.float32
    assert np.allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-5)
    assert np.vecdot(vectors, expected).min() > 0.99
    with ThreadPoolExecutor(8) as callers:
        together = np.array(list(callers.map(encoder.query, TEXTS * 4)))
    assert np.vecdot(together, np.tile(expected, (4, 1))).min() > 0.99
    assert torch.get_num_threads() == threads


def test_a_models_own_prompts_are_used_and_can_be_replaced(tmp_path, tiny_encoder):
    prompted = SentenceTransformer(tiny_encoder, prompts={"query": "music: ", "passage": "plumbing: "})
    prompted.save(folder := str(tmp_path / "prompted"), create_model_card=False)
    encoder, bare = (query_encoder(describe(tmp_path, model=model)) for model in (folder, tiny_encoder))
    assert encoder.query("leak") @ bare.query("music: leak") > 0.9999
    assert encoder.documents(["leak"])[0] @ bare.query("plumbing: leak") > 0.9999
    assert encoder.query("leak") @ bare.query("leak") < 0.95
    assert describe(tmp_path, model=folder, query_prompt="").query_prompt == ""


def test_an_encoder_that_changed_on_disk_is_not_used_for_the_old_index(tmp_path, tiny_encoder):
    folder = shutil.copytree(tiny_encoder, tmp_path / "model")
    (folder / "notes.txt").write_text(str(tmp_path))
    old = describe(tmp_path, model=str(folder))
    (folder / "notes.txt").write_text(f"{tmp_path}, again")
    assert describe(tmp_path, model=str(folder)).revision != old.revision
    with pytest.raises(PsiragError, match="changed after the index was built"):
        query_encoder(old)


@pytest.mark.parametrize("model", ["./no/such/folder", "not a name!"])
def test_an_unknown_encoder_is_a_clear_error(tmp_path, model):
    with pytest.raises(PsiragError, match="--embed-model"):
        describe(tmp_path, model=model)


@pytest.mark.parametrize(
    ("features", "expected"), [({"avx2": True}, torch.float32), ({"avx512_bf16": True}, torch.bfloat16)]
)
def test_reduced_precision_only_where_the_processor_has_it(monkeypatch, features, expected):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: features)
    assert precision() == expected


def test_a_model_saved_with_truncate_dim_gives_its_short_vectors(tmp_path, tiny_encoder):
    short = SentenceTransformer(tiny_encoder, truncate_dim=64)
    short.save(folder := str(tmp_path / "short"), create_model_card=False)
    info, expected = describe(tmp_path, model=folder), short.encode(TEXTS, normalize_embeddings=True)
    assert info.dimensions == 64
    for encoder in (query_encoder(info), Encoder(info, TorchModel.load(info))):
        assert np.vecdot(encoder.documents(TEXTS), expected).min() > 0.999


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"num_hidden_layers": 1}, "random weights"), ({"model_type": "homemade"}, "code of its own")],
)
def test_a_model_that_needs_its_own_code_is_refused(tmp_path, tiny_encoder, changes, message):
    config = shutil.copytree(tiny_encoder, tmp_path / "model") / "config.json"
    own_code = {"auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Model"}}
    config.write_text(json.dumps(json.loads(config.read_text()) | own_code | changes))
    with pytest.raises(PsiragError, match=message):
        describe(tmp_path, model=str(config.parent))


def test_a_vector_that_is_not_finite_is_an_error(tmp_path, tiny_encoder):
    broken = SentenceTransformer(tiny_encoder)
    with torch.no_grad():
        broken[0].auto_model.embeddings.word_embeddings.weight[broken.tokenizer.vocab["zebra"]] = np.nan
    broken.save(folder := str(tmp_path / "broken"), create_model_card=False)
    info = describe(tmp_path, model=folder)
    for encoder in (query_encoder(info), Encoder(info, TorchModel.load(info))):
        assert np.isfinite(encoder.query("horse")).all()
        for encode in (encoder.query, lambda text, encoder=encoder: encoder.queries([text])):
            with pytest.raises(PsiragError, match="not finite"):
                encode("zebra")


def test_queries_that_wait_together_share_one_job(tmp_path, tiny_encoder):
    info, calls, free = describe(tmp_path, model=tiny_encoder), [], threading.Event()

    class Slow:
        tokenizer, batches_queries = query_encoder(info).tokenizer, True

        def encode(self, texts, prompt, task):
            calls.append(len(texts))
            free.wait()
            return np.array([[float(text)] for text in texts])

    encoder = Encoder(info, Slow())
    with ThreadPoolExecutor(20) as callers:
        vectors = callers.map(encoder.query, map(str, range(20)))
        while sum(calls) + len(encoder._waiting) < 20:
            time.sleep(0.01)
        free.set()
    encoder._query_worker.shutdown()
    assert [vector[0] for vector in vectors] == list(range(20))
    assert len(calls) <= 2


@pytest.mark.parametrize("pattern", ["*.json", "*.tokenizer"])
@pytest.mark.parametrize(
    "damage",
    [None, lambda data: data[:50], lambda data: data.replace(b"256", b"216", 1)],
    ids=["lost", "cut", "flip"],
)
def test_a_damaged_pin_is_made_again_at_the_live_revision(tmp_path, monkeypatch, pattern, damage):
    live = describe(tmp_path, model=MINILM)
    file = next((tmp_path / "pins").glob(pattern))
    whole = file.read_bytes()
    file.write_bytes(damage(whole)) if damage else file.unlink()
    monkeypatch.setattr("psirag_ops.embed.describe.hub_revision", lambda model: (model, "newer"))
    assert describe_encoder(EmbedSettings(model=MINILM), Folder.at(tmp_path / "pins"), live) == live
    assert file.read_bytes() == whole

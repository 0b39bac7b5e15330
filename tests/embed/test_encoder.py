import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from sentence_transformers import SentenceTransformer

from psirag_ops import PsiragError
from psirag_ops.embed.describe import describe_encoder
from psirag_ops.embed.encoder import document_encoder, query_encoder
from psirag_ops.embed.model import precision
from psirag_ops.folder import Folder
from psirag_ops.settings.embed import EmbedSettings
from tests.support.encoder import MINILM

TEXTS = ["Valves leak.", "The harvest was late because of rain. " * 20, "Ein Konzert <|endoftext|> 北京", "a"]


def describe(tmp_path, **settings):
    return describe_encoder(EmbedSettings(**settings), Folder.at(tmp_path / "pins"))


@pytest.mark.parametrize("model", [MINILM, EmbedSettings().model])
@pytest.mark.parametrize("load", [query_encoder, lambda info: document_encoder(info, [1])])
def test_the_tuned_paths_give_the_vectors_of_stock_float32(tmp_path, model, load):
    stock = SentenceTransformer(model, device="cpu", model_kwargs={"dtype": torch.float32})
    expected = stock.encode(TEXTS, normalize_embeddings=True)
    threads = torch.get_num_threads()
    encoder = load(describe(tmp_path, model=model))
    vectors = encoder.documents(TEXTS)
    assert vectors.dtype == np.float32
    assert np.allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-5)
    assert np.vecdot(vectors, expected).min() > 0.999
    with ThreadPoolExecutor(8) as callers:
        together = np.array(list(callers.map(encoder.query, TEXTS * 4)))
    assert np.vecdot(together, np.tile(expected, (4, 1))).min() > 0.999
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
    (folder / "notes.txt").write_text("first")
    old = describe(tmp_path, model=str(folder))
    (folder / "notes.txt").write_text("second")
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

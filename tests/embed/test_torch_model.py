"""The code that a GPU runs, here on the CPU."""

import numpy as np
import pytest
import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Dense, StaticEmbedding

from psirag_ops.embed import torch_model
from psirag_ops.embed.describe import describe_encoder
from psirag_ops.embed.encoder import query_encoder
from psirag_ops.embed.probes import PROBES
from psirag_ops.embed.torch_model import TorchModel
from psirag_ops.folder import Folder
from psirag_ops.settings.embed import EmbedSettings


@pytest.fixture
def info(tmp_path, tiny_encoder):
    return describe_encoder(EmbedSettings(model=tiny_encoder), Folder.at(tmp_path))


def test_a_gpu_gets_full_batches_of_few_shapes_and_each_text_is_tokenised_once(info, monkeypatch):
    monkeypatch.setattr(torch_model, "_GPU_BATCH_TOKENS", 2048)
    monkeypatch.setattr(torch_model, "_TEXTS_AHEAD", 250)
    words = PROBES[-1].split() * 2
    texts = [" ".join(words[: count * 7 % 300]) for count in range(300)]
    stock = SentenceTransformer(info.model)
    expected = stock.encode(texts, prompt="music: ")
    model, shapes, preprocessed = TorchModel(stock, info, gpu=True, float16=False), [], set()
    stock.register_forward_pre_hook(lambda _, given: shapes.append(given[0]["input_ids"].shape))
    preprocess = stock.preprocess
    stock.preprocess = lambda given, **options: preprocessed.update(given) or preprocess(given, **options)
    assert np.allclose(model.encode(texts, "music: ", "document"), expected, atol=1e-5)
    assert preprocessed == {""}
    assert all(length % 16 == 0 for _, length in shapes)
    assert sum(rows != 2048 // length for rows, length in shapes) <= 2


@pytest.mark.parametrize(
    ("scale", "precisions"), [(1, ["float16"] * 2), (1e7, ["float16", *["float32"] * 2])]
)
def test_float16_is_given_up_when_the_model_overflows_in_it(info, scale, precisions):
    stock, used = SentenceTransformer(info.model), []
    stock.append(dense := Dense(384, 384, activation_function=torch.nn.Identity()))
    dense.linear.weight.data *= scale
    expected = stock.encode(PROBES[:3], normalize_embeddings=True)
    dense.linear.register_forward_hook(
        lambda _, given, out: used.append(str(out.dtype).removeprefix("torch."))
    )
    model = TorchModel(stock, info, gpu=True, float16=True)
    for _ in range(2):
        assert np.vecdot(model.encode(PROBES[:3], "", "document"), expected).min() > 0.999
    assert used == precisions


def test_a_model_that_is_no_transformer_runs_too(tmp_path, info):
    torch.manual_seed(0)
    stock = SentenceTransformer(modules=[StaticEmbedding(SentenceTransformer(info.model).tokenizer, None, 8)])
    stock.save(folder := str(tmp_path / "static"), create_model_card=False)
    encoder = query_encoder(describe_encoder(EmbedSettings(model=folder), Folder.at(tmp_path)))
    assert np.vecdot(encoder.documents(PROBES), stock.encode(PROBES, normalize_embeddings=True)).min() > 0.999

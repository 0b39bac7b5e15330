import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from huggingface_hub import constants
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Dense, Pooling, StaticEmbedding, Transformer
from transformers import AutoConfig, AutoModel, AutoModelForSequenceClassification, AutoTokenizer

from psirag_ops.embed import convert
from psirag_ops.embed.convert import relative_error
from psirag_ops.embed.convert_reranker import convert_reranker
from psirag_ops.embed.describe import describe_encoder
from psirag_ops.embed.encoder import query_encoder
from psirag_ops.embed.graph import quantise_weights
from psirag_ops.embed.onnx_model import Converted, OnnxModel, OnnxReranker
from psirag_ops.embed.portable import encoder_file
from psirag_ops.folder import Folder
from psirag_ops.search.rerank import relevance
from psirag_ops.settings.embed import ENGLISH_MODEL, EmbedSettings
from tests.support.corpus import sample_documents
from tests.support.encoder import MINILM

DEFAULT = ENGLISH_MODEL
LONG = " ".join(record["text"] for record in sample_documents(20))  # past MiniLM's limit, and a window
TEXTS = ["Who founded Velmora?", LONG, "Ein Konzert [SEP] in Öland, 北京", "a"]


def describe(tmp_path, model):
    return describe_encoder(EmbedSettings(model=str(model)), Folder.at(tmp_path / "pins"))


def stock(model, texts, **options):
    loaded = SentenceTransformer(str(model), device="cpu", model_kwargs={"dtype": torch.float32})
    return loaded.encode(texts, normalize_embeddings=True, **options)


@pytest.mark.parametrize("model", [MINILM, DEFAULT])
def test_real_models_pass_their_check_in_int8_and_no_vector_depends_on_its_batch(tmp_path, model):
    info = describe(tmp_path, model)
    assert Converted.read(encoder_file(info)).precision == "int8"
    vectors = query_encoder(info).documents(TEXTS)
    assert relative_error(vectors, stock(model, TEXTS)) < 0.02
    assert np.array_equal(vectors[0], query_encoder(info).documents(TEXTS[:1])[0])


def test_a_real_reranker_converts_to_int8_and_scores_as_torch_does():
    model = CrossEncoder("cross-encoder/ms-marco-MiniLM-L6-v2", model_kwargs={"dtype": torch.float32})
    converted = convert_reranker(model)
    pairs = [(TEXTS[0], text) for text in (*TEXTS, "Teodora Quintanilha founded Velmora in 1987.")]
    assert converted.precision == "int8"
    assert np.allclose(OnnxReranker(converted).scores(pairs), model.predict(pairs), atol=0.4)


@pytest.mark.parametrize(("kind", "converts"), [("xlm-roberta", True), ("electra", False)])
def test_other_rerankers_convert_or_run_in_torch(tmp_path, tiny_encoder, monkeypatch, kind, converts):
    monkeypatch.setattr(convert, "_MOST_INT8_ERROR", 0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
    config = AutoConfig.for_model(
        kind, **sizes, vocab_size=30522, pad_token_id=0, initializer_range=0.2, num_labels=1
    )
    torch.manual_seed(0)
    AutoModelForSequenceClassification.from_config(config).save_pretrained(tmp_path)
    AutoTokenizer.from_pretrained(tiny_encoder, model_max_length=500).save_pretrained(tmp_path)
    model = CrossEncoder(str(tmp_path))
    assert (convert_reranker(model) is not None) == converts
    expected = model.predict([(TEXTS[0], text) for text in TEXTS])
    assert np.allclose(relevance(str(tmp_path), TEXTS[0], TEXTS), expected, atol=2e-3 if converts else 3e-2)


def random_model(tmp_path, tiny_encoder, kind, pooling="mean", **config):
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 6, "num_attention_heads": 4}
    config = sizes | {"vocab_size": 30522, "pad_token_id": 0, "initializer_range": 0.2} | config
    torch.manual_seed(0)
    AutoModel.from_config(AutoConfig.for_model(kind, **config)).save_pretrained(tmp_path / "bare")
    AutoTokenizer.from_pretrained(tiny_encoder).save_pretrained(tmp_path / "bare")
    modules = [Transformer(str(tmp_path / "bare"), max_seq_length=500), Pooling(32, pooling)]
    SentenceTransformer(modules=modules).save(str(tmp_path / "model"), create_model_card=False)
    return describe(tmp_path, tmp_path / "model")


@pytest.mark.parametrize("pooling", ["cls", "mean"])
@pytest.mark.parametrize("kind", ["bert", "xlm-roberta", "mpnet", "modernbert"])
def test_each_architecture_computes_what_torch_does_at_any_length(
    tmp_path, tiny_encoder, monkeypatch, kind, pooling
):
    monkeypatch.setattr(convert, "_MOST_INT8_ERROR", 0)  # so the check turns int8 down
    info = random_model(tmp_path, tiny_encoder, kind, pooling)
    converted = convert.convert(SentenceTransformer(info.model), info)
    assert converted.precision == "float32"
    texts = [" ".join(LONG.split()[:words]) for words in (0, 1, 60, 101, 150, 203, 260, 2000)]
    assert np.allclose(OnnxModel(converted, info).encode(texts, "", ""), stock(info.model, texts), atol=3e-3)


def test_a_static_model_converts(tmp_path, tiny_encoder):
    table = np.random.default_rng(1).standard_normal((30522, 32), np.float32)
    module = StaticEmbedding(AutoTokenizer.from_pretrained(tiny_encoder), table)
    SentenceTransformer(modules=[module]).save(str(tmp_path / "model"), create_model_card=False)
    info = describe(tmp_path, tmp_path / "model")
    vectors = OnnxModel(Converted.read(encoder_file(info)), info).encode(TEXTS, "", "")
    assert np.allclose(vectors, stock(info.model, TEXTS), atol=1e-3)
    assert info.max_tokens == module.tokenizer.truncation["max_length"]  # so that no chunk is cut


def test_a_graph_that_differs_from_torch_is_not_used(tmp_path, tiny_encoder):
    assert encoder_file(random_model(tmp_path, tiny_encoder, "bert", hidden_act="tanh")) is None


def test_int8_weights_cannot_saturate_the_pair_sums_of_avx2():
    weights = np.random.default_rng(0).standard_normal((500, 64), np.float32)
    integers, scales = quantise_weights(weights)
    assert np.abs(integers.astype(int).reshape(500, -1, 2).sum(axis=2)).max() * 255 < 2**15
    assert np.abs(integers * scales[:, None] - weights).max() < 0.03


def test_a_damaged_file_in_the_cache_is_converted_again(tmp_path, tiny_encoder, monkeypatch):
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", tmp_path / "assets")
    file = encoder_file(info := describe(tmp_path, tiny_encoder))
    whole = file.read_bytes()
    file.write_bytes(whole[:5_000_000] + bytes(100) + whole[5_000_100:])
    assert encoder_file(info).read_bytes() == whole


def test_a_published_file_is_all_that_a_query_needs(tmp_path, tiny_encoder):
    info = describe(tmp_path, tiny_encoder)
    copy = Path(shutil.copy(encoder_file(info), tmp_path))
    elsewhere = info.model_copy(update={"model": "/no/such/model", "revision": "unknown"})
    assert np.array_equal(
        query_encoder(elsewhere, lambda: copy).query("leak"), query_encoder(info).query("leak")
    )


def edited(name, **changes):
    def edit(folder):
        (folder / name).write_text(json.dumps(json.loads((folder / name).read_text()) | changes))

    return edit


def with_a_dense_layer(folder):
    model = SentenceTransformer(str(folder))
    torch.manual_seed(0)
    model.append(Dense(384, 384))
    model.save(str(folder), create_model_card=False)


@pytest.mark.parametrize(
    "change",
    [
        edited("1_Pooling/config.json", pooling_mode="max"),
        edited("1_Pooling/config.json", pooling_mode="cls"),
        edited("1_Pooling/config.json", include_prompt=False),
        edited("tokenizer_config.json", do_lower_case=False),
        edited("tokenizer_config.json", truncation_side="left"),
        with_a_dense_layer,
    ],
)
def test_a_variant_is_computed_right_or_left_to_torch(tmp_path, tiny_encoder, change):
    folder = Path(shutil.copytree(tiny_encoder, tmp_path / "model"))
    change(folder)
    info = describe(tmp_path, folder).model_copy(update={"query_prompt": "music: "})
    vectors = query_encoder(info).queries(TEXTS)
    assert np.vecdot(vectors, stock(folder, TEXTS, prompt="music: ")).min() > 0.999


def test_a_search_and_a_small_refresh_do_not_import_torch(build):
    corpus = build(sample_documents(20))
    corpus.write(sample_documents(21))
    script = """
import sys
from psirag_ops import Index
from psirag_ops.checks import gx
from psirag_ops.pipeline.refresh import refresh
from psirag_ops.settings.load import Settings
gx.installed = lambda: False
settings = Settings.model_validate_json(sys.argv[1])
assert refresh(settings).embedded
print(Index.from_settings(settings).search("code20x")[0].document_id, "torch" in sys.modules)
"""
    command = [sys.executable, "-c", script, corpus.settings().model_dump_json(exclude_unset=True)]
    assert subprocess.check_output(command, text=True).split() == ["d20", "False"]

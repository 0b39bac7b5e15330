import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Dense

from psirag_ops.embed.describe import describe_encoder
from psirag_ops.embed.encoder import query_encoder
from psirag_ops.embed.light import LightModel
from psirag_ops.embed.model import model_folder
from psirag_ops.folder import Folder
from psirag_ops.settings.embed import EmbedSettings
from tests.support.corpus import sample_documents
from tests.support.encoder import MINILM

DEFAULT = EmbedSettings().model
LONG = " ".join(record["text"] for record in sample_documents(20))  # past MiniLM's limit, and a window
TEXTS = ["Who founded Velmora?", LONG, "Ein Konzert [SEP] in Öland, 北京", "a"]


def describe(tmp_path, model):
    return describe_encoder(EmbedSettings(model=str(model)), Folder.at(tmp_path / "pins"))


def stock(model, texts, **options):
    loaded = SentenceTransformer(str(model), device="cpu", model_kwargs={"dtype": torch.float32})
    return loaded.encode(texts, normalize_embeddings=True, **options)


@pytest.mark.parametrize("saved_again", [False, True])
@pytest.mark.parametrize("model", [MINILM, DEFAULT])
def test_it_computes_what_transformers_does_whatever_the_batch(tmp_path, model, saved_again):
    if saved_again:
        SentenceTransformer(model).save(model := str(tmp_path / "saved"), create_model_card=False)
    info = describe(tmp_path, model)
    light = LightModel(model_folder(info.model, info.revision), info)
    vectors = light.encode(TEXTS, "query: ", "query")
    assert vectors.dtype == np.float32
    assert np.vecdot(vectors, stock(model, TEXTS, prompt="query: ")).min() > 0.9999
    assert np.allclose(vectors[0], light.encode(TEXTS[:1], "query: ", "query")[0], atol=1e-6)


def edited(name, **changes):
    def edit(folder):
        (folder / name).write_text(json.dumps(json.loads((folder / name).read_text()) | changes))

    return edit


def with_a_dense_layer(folder):
    model = SentenceTransformer(str(folder))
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
from psirag_ops.checks import great
from psirag_ops.pipeline.refresh import refresh
from psirag_ops.settings.load import Settings
great.installed = lambda: False
settings = Settings.model_validate_json(sys.argv[1])
assert refresh(settings).embedded
print(Index.from_settings(settings).search("code20x")[0].document_id, "torch" in sys.modules)
"""
    command = [sys.executable, "-c", script, corpus.settings().model_dump_json(exclude_unset=True)]
    assert subprocess.check_output(command, text=True).split() == ["d20", "False"]

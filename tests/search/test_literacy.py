import pytest
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from psirag_ops.search.literacy import literacy
from psirag_ops.settings.embed import EmbedSettings
from tests.support.encoder import MINILM

UNREADABLE = ["黑豹队的防守丢了多少分？", "Сколько очков уступила защита?", "ใครเป็นผู้ก่อตั้งบริษัท"]


def tokenizer_of(model):
    tokenizer = Tokenizer.from_file(hf_hub_download(model, "tokenizer.json"))
    tokenizer.no_padding()
    return tokenizer


@pytest.mark.parametrize("model", [EmbedSettings().model, MINILM])
def test_an_english_encoder_is_trusted_with_english_only(model):
    tokenizer = tokenizer_of(model)
    assert literacy(tokenizer, "which film was released first, aas ka panchhi or phoolwari?") == 1
    assert literacy(tokenizer, "kubernetes autoscaling") > 0.6
    assert 0.1 < literacy(tokenizer, "Panthers savunması kaç sayı bırakmıştır?") < 0.6
    assert {literacy(tokenizer, query) for query in [*UNREADABLE, "OPS-1423", "?!"]} == {0.1}


def test_a_multilingual_encoder_is_trusted_with_any_language_but_not_a_bare_code():
    tokenizer = tokenizer_of("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2")
    assert {literacy(tokenizer, query) for query in UNREADABLE} == {1}
    assert literacy(tokenizer, "OPS-1423") == 0.1

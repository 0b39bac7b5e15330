import pytest
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from psirag_ops.search.vocabulary import vocabulary_coverage
from psirag_ops.settings.embed import ENGLISH_MODEL
from tests.support.encoder import MINILM

UNREADABLE = ["黑豹队的防守丢了多少分？", "Сколько очков уступила защита?", "ใครเป็นผู้ก่อตั้งบริษัท"]


def tokenizer_of(model):
    tokenizer = Tokenizer.from_file(hf_hub_download(model, "tokenizer.json"))
    tokenizer.no_padding()
    return tokenizer


@pytest.mark.parametrize("model", [ENGLISH_MODEL, MINILM])
def test_an_english_encoder_is_trusted_with_english_only(model):
    tokenizer = tokenizer_of(model)
    assert vocabulary_coverage(tokenizer, "which film was released first, aas ka panchhi or phoolwari?") == 1
    assert vocabulary_coverage(tokenizer, "kubernetes autoscaling") > 0.6
    assert 0.1 < vocabulary_coverage(tokenizer, "Panthers savunması kaç sayı bırakmıştır?") < 0.6
    assert {vocabulary_coverage(tokenizer, query) for query in [*UNREADABLE, "OPS-1423", "?!"]} == {0.1}


def test_a_multilingual_encoder_is_trusted_with_any_language_but_not_a_bare_code():
    tokenizer = tokenizer_of("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2")
    assert {vocabulary_coverage(tokenizer, query) for query in UNREADABLE} == {1}
    assert vocabulary_coverage(tokenizer, "OPS-1423") == 0.1

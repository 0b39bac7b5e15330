import pytest
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from psirag_ops.abstract.writer import Cap, Child
from tests.support.encoder import MINILM


@pytest.fixture(scope="session")
def cap():
    tokenizer = Tokenizer.from_file(hf_hub_download(MINILM, "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return Cap(tokenizer, 198)


@pytest.fixture(scope="session")
def chunks(cap):
    return lambda *texts: [Child(text, cap.count(text)) for text in texts]

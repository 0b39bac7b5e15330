"""Encoders for tests: a real one, and a real one cut down until it is instant."""

import pytest

MINILM = "sentence-transformers/all-MiniLM-L6-v2"


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    """The folder of a model that averages MiniLM's word vectors (no attention layers). At most 256 tokens."""
    import torch
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(MINILM, device="cpu", config_kwargs={"num_hidden_layers": 0})
    bert = model[0].auto_model
    with torch.no_grad():
        bert.embeddings.position_embeddings.weight.zero_()
        bert.embeddings.token_type_embeddings.weight.zero_()
        words = bert.embeddings.word_embeddings.weight
        words -= words.mean(dim=0)
    folder = tmp_path_factory.mktemp("tiny-encoder")
    model.save(str(folder), create_model_card=False)
    return str(folder)

"""A real model behind a real server: SmolLM2-135M on llama-server. It proves the protocol, not quality."""

import json
import subprocess
import time
import uuid
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.encoder import MINILM
from tests.support.programs import free_ports, program

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
SERVICES = Path(__file__).parents[2] / ".services"
CONTEXT = 8192
_START_SECONDS = 180


@dataclass(frozen=True)
class LlamaServer:
    url: str
    model: str = "smollm2-135m"

    @property
    def llm(self):
        """The `[llm]` section that uses this server. It has one slot, on a machine that may be busy."""
        return {"url": self.url, "model": self.model, "concurrency": 2, "timeout": 600}


def running_llama(log: Path, threads=1):
    return _running(log, gguf_file(), LlamaServer.model, f"-c {CONTEXT} -np 1 -t {threads} -cram 0")


def running_embedder(log: Path, api_key):
    """all-MiniLM-L6-v2, which takes 512 tokens there, as "minilm"."""
    file = _converted(MINILM, "minilm-f16.gguf", _convert_bert)
    return _running(log, file, "minilm", f"--embeddings -t 1 --api-key {api_key}")


@contextmanager
def _running(log, file, alias, options):
    import httpx2

    (port,) = free_ports(1)
    server = LlamaServer(f"http://127.0.0.1:{port}/v1", alias)
    options = f"--host 127.0.0.1 --port {port} --alias {alias} {options}"
    command = [program("llama-server"), "--model", str(file), *options.split()]
    with log.open("wb") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:
        try:
            deadline = time.monotonic() + _START_SECONDS
            while True:
                try:
                    httpx2.get(f"{server.url}/health").raise_for_status()
                    break
                except httpx2.HTTPError:
                    if process.poll() is not None or time.monotonic() > deadline:
                        raise RuntimeError(
                            f"llama-server did not start:\n{log.read_text()[-2000:]}"
                        ) from None
                    time.sleep(0.1)
            yield server
        finally:
            process.kill()


@pytest.fixture(scope="session")
def llama(tmp_path_factory):
    """A running `LlamaServer`."""
    with running_llama(tmp_path_factory.mktemp("llama") / "server.log") as server:
        yield server


def gguf_file():
    return _converted(REPOSITORY, "smollm2-135m-instruct-q8.gguf", _convert)


def _converted(repository, name, convert):
    """The model in llama.cpp's format, converted at first use."""
    path = SERVICES / name
    if not path.exists():
        from huggingface_hub import snapshot_download

        wanted = ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]
        SERVICES.mkdir(exist_ok=True)
        aside = path.with_suffix(f".{uuid.uuid4().hex}")
        convert(Path(snapshot_download(repository, allow_patterns=wanted)), aside)
        aside.replace(path)
    return path


def _convert_bert(folder, target):
    import gguf
    from safetensors.numpy import load_file

    config, tokenizer = (json.loads((folder / f"{n}.json").read_text()) for n in ("config", "tokenizer"))
    writer = gguf.GGUFWriter(target, "bert")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_layer_norm_eps(config["layer_norm_eps"])
    writer.add_causal_attention(False)
    writer.add_pooling_type(gguf.PoolingType.MEAN)

    vocabulary = tokenizer["model"]["vocab"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    special = [token.startswith("[") and token.endswith("]") for token in tokens]
    writer.add_tokenizer_model("bert")
    writer.add_token_type_count(config["type_vocab_size"])
    # llama.cpp marks the start of a word, where WordPiece marks a continuation.
    marked = [token[2:] if token.startswith("##") else f"\u2581{token}" for token in tokens]
    writer.add_token_list([t if s else m for t, m, s in zip(tokens, marked, special, strict=True)])
    writer.add_token_types([gguf.TokenType.CONTROL if s else gguf.TokenType.NORMAL for s in special])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.BERT, config["num_hidden_layers"])
    for name, weights in load_file(folder / "model.safetensors").items():
        if not name.startswith(("pooler", "embeddings.position_ids")):
            half = weights.ndim == 2 and name.startswith("encoder")
            stored = names.get_name(name, try_suffixes=[".weight", ".bias"])
            writer.add_tensor(stored, weights.astype("float16" if half else "float32"))
    _write(writer)


def _convert(folder, target):
    import gguf
    from safetensors.torch import load_file

    config, tokenizer, chat = (
        json.loads((folder / f"{name}.json").read_text())
        for name in ("config", "tokenizer", "tokenizer_config")
    )
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(target, "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])

    vocabulary, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if t in special else gguf.TokenType.NORMAL for t in tokens]
    )
    writer.add_token_merges([merge if isinstance(merge, str) else " ".join(merge) for merge in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(chat["chat_template"])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in load_file(folder / "model.safetensors").items():
        weights = tensor.float().numpy()
        if count := heads.get(name.split(".")[-2]):  # llama.cpp rotates adjacent rows, not a head's halves
            weights = weights.reshape(count, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
        kind = gguf.GGMLQuantizationType.Q8_0 if weights.ndim == 2 else gguf.GGMLQuantizationType.F32
        stored = names.get_name(name, try_suffixes=[".weight"])
        writer.add_tensor(stored, gguf.quants.quantize(weights, kind), raw_dtype=kind)
    _write(writer)


def _write(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()

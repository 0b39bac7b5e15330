"""Finding a sentence-transformers model, and loading it in torch."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from logging import LogRecord, getLogger
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tokenizers import Tokenizer

from psirag_ops.errors import PsiragError
from psirag_ops.keys import digest

if TYPE_CHECKING:
    import torch
    from sentence_transformers import CrossEncoder, SentenceTransformer

_NO_REMOTE_CODE = (
    "psirag-ops runs no code that comes with a model; serve it with vLLM and pass --embed-url, "
    "or choose another --embed-model"
)


def folder_revision(model: str) -> str | None:
    """A digest of the model's files if it is a folder, since new weights may be saved under an old name."""
    folder = Path(model)
    if not folder.is_dir():
        return None
    parts = []
    for path in sorted(folder.rglob("*")):
        name = path.relative_to(folder).as_posix()
        if path.is_file() and not name.startswith("."):
            with path.open("rb") as file:
                parts += [name, hashlib.file_digest(file, "sha256").hexdigest()]
    return digest(*parts)


def _is_folder(model: str, revision: str) -> bool:
    if (found := folder_revision(model)) not in (None, revision):
        raise PsiragError(
            f"the encoder in {model} changed after the index was built; run `psirag index` again"
        )
    return found is not None


@contextmanager
def needs_torch(model: str) -> Iterator[None]:
    """Wraps an import that the query distribution does not satisfy."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise PsiragError(
            f"the index holds no whole converted copy of its encoder {model}, and {error.name} is not "
            "installed; install all of psirag-ops here, or run `psirag index` again where it is installed"
        ) from error


@lru_cache(maxsize=1)  # describing a new model and then converting it is one load
def load_model(
    model: str, revision: str, dtype: "torch.dtype | str" = "auto", device: str = "cpu"
) -> "SentenceTransformer":
    """By default, as it is stored."""
    from sentence_transformers import SentenceTransformer
    from transformers.utils import logging

    on_disk = _is_folder(model, revision)
    logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    getLogger("sentence_transformers.base.model").addFilter(_is_no_advice_on_precision)
    options: dict[str, Any] = {
        "revision": None if on_disk else revision,
        "model_kwargs": {"dtype": dtype},
        "device": device,
    }
    try:
        try:  # a pinned revision cannot change, so the hub need not be asked, or even be reachable
            loaded = SentenceTransformer(model, local_files_only=True, **options)
        except (OSError, ValueError):
            loaded = SentenceTransformer(model, **options)
    except (OSError, ValueError, RuntimeError, ImportError) as error:
        if "trust_remote_code" in str(error):
            raise PsiragError(f"the encoder {model} needs code of its own. {_NO_REMOTE_CODE}") from error
        raise PsiragError(f"cannot load the encoder {model}: {str(error).splitlines()[0]}") from error
    if missing := _missing_weights(loaded):
        raise PsiragError(
            f"the encoder {model} would run with random weights: its files lack {missing[0]} and "
            f"{len(missing) - 1} more. It is incomplete, or needs code of its own. {_NO_REMOTE_CODE}"
        )
    return loaded.eval()


def _is_no_advice_on_precision(record: LogRecord) -> bool:
    """It warns that 16 bits may be slow on a CPU, though a model is never run as it was stored."""
    return "Depending on your CPU" not in record.getMessage()


def _missing_weights(model: "SentenceTransformer") -> list[str]:
    """transformers marks the weights that it read, and only warns of those that it drew at random."""
    from transformers import PreTrainedModel

    return [
        name
        for network in model.modules()
        if isinstance(network, PreTrainedModel)
        for name, weights in network.named_parameters()
        if not getattr(weights, "_is_hf_initialized", False) and not name.startswith("pooler.")
    ]


def hub_name(model: str) -> str:
    return model if "/" in model else f"sentence-transformers/{model}"


def hub_revision(model: str) -> tuple[str, str]:
    """The model's full name and its newest commit on the hub, or in the local copy when offline."""
    from huggingface_hub import hf_hub_download

    name = hub_name(model)
    failure = ""
    for marker in ("config.json", "modules.json"):
        try:
            return name, Path(hf_hub_download(name, marker)).parent.name
        except (OSError, ValueError) as error:
            failure = str(error).splitlines()[0]
    raise PsiragError(
        f"the encoder {model} is neither a folder nor a model that Hugging Face serves ({failure}); "
        "check --embed-model"
    )


def model_tokenizer(model: "SentenceTransformer | CrossEncoder") -> Tokenizer:
    return counting_tokenizer(getattr(model.tokenizer, "backend_tokenizer", model.tokenizer).to_str())


def counting_tokenizer(saved: str) -> Tokenizer:
    """From its JSON. It neither pads nor truncates, so that it counts every token."""
    tokenizer = Tokenizer.from_str(saved)
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


def precision() -> "torch.dtype":
    """bfloat16 where the processor has instructions for it; emulated, it is slower than float32."""
    import torch

    if torch.cuda.is_available():
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float32
    features = torch.cpu.get_capabilities()
    native = any(features.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))
    return torch.bfloat16 if native and not torch.backends.mps.is_available() else torch.float32

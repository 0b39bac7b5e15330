"""Finding a sentence-transformers model, and loading it at the fastest precision that the machine has."""

import hashlib
import os
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tokenizers import Tokenizer

from psirag_ops.errors import PsiragError
from psirag_ops.keys import digest

if TYPE_CHECKING:
    import torch
    from sentence_transformers import SentenceTransformer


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


def model_folder(model: str, revision: str) -> Path:
    """Where the model's files are. It is downloaded if they are not there yet."""
    from huggingface_hub.constants import HF_HUB_CACHE

    if _is_folder(model, revision):
        return Path(model)
    # The hub's documented layout; importing its own lookup would take longer than loading the model.
    cache = Path(os.environ.get("SENTENCE_TRANSFORMERS_HOME") or HF_HUB_CACHE)
    folder = cache / f"models--{model.replace('/', '--')}" / "snapshots" / revision
    if not folder.is_dir():
        load_model(model, revision)
    return folder


def _is_folder(model: str, revision: str) -> bool:
    if (found := folder_revision(model)) not in (None, revision):
        raise PsiragError(
            f"the encoder in {model} changed after the index was built; run `psirag index` again"
        )
    return found is not None


@lru_cache(maxsize=1)  # describing a new model and then encoding with it is one load
def load_model(model: str, revision: str) -> "SentenceTransformer":
    from sentence_transformers import SentenceTransformer
    from transformers.utils import logging

    on_disk = _is_folder(model, revision)
    logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    options: dict[str, Any] = {
        "revision": None if on_disk else revision,
        "model_kwargs": {"dtype": precision()},
    }
    try:
        try:  # a pinned revision cannot change, so the hub need not be asked, or even be reachable
            loaded = SentenceTransformer(model, local_files_only=True, **options)
        except (OSError, ValueError):
            loaded = SentenceTransformer(model, **options)
    except (OSError, ValueError) as error:
        raise PsiragError(f"cannot load the encoder {model}: {str(error).splitlines()[0]}") from error
    return loaded.eval()


def hub_revision(model: str) -> tuple[str, str]:
    """The model's full name and its newest commit on the hub, or in the local copy when offline."""
    from huggingface_hub import hf_hub_download

    name = model if "/" in model else f"sentence-transformers/{model}"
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


def model_tokenizer(model: "SentenceTransformer") -> Tokenizer:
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
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    features = torch.cpu.get_capabilities()
    native = any(features.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))
    return torch.bfloat16 if native and not torch.backends.mps.is_available() else torch.float32

"""Files that are made or downloaded once for each user, and kept beside Hugging Face's own cache."""

import atexit
import hashlib
import os
import shutil
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

import xxhash

from psirag_ops.folder import Folder


def user_cache() -> Folder:
    """`$HF_HOME/assets/psirag-ops`. Where that is read-only, a folder that lasts as long as the process."""
    from huggingface_hub import constants

    folder = Path(constants.HF_ASSETS_CACHE) / "psirag-ops"
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return Folder.at(folder if os.access(folder, os.W_OK) else _temporary(folder))


def content_name(content: bytes, suffix: str) -> str:
    return xxhash.xxh3_128_hexdigest(content) + suffix


def is_whole(path: Path) -> bool:
    """Whether a file exists, and still has the content that `content_name` named it for."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest() == path.stem
    except (OSError, ValueError):
        return False


@cache
def _temporary(read_only: Path) -> Path:
    """It starts with links to what the read-only cache holds, as in an image with its models built in."""
    folder = Path(tempfile.mkdtemp(prefix="psirag-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    for path in read_only.glob("*"):
        if path.is_file() and path.suffix != ".lock":
            (folder / path.name).symlink_to(path)
    return folder

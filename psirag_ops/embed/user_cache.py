"""What is derived from a model once for each user, and kept beside Hugging Face's own cache."""

import atexit
import os
import shutil
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path


def user_cache() -> Path:
    """`$HF_HOME/assets/psirag-ops`. Where that is read-only, a folder that lasts as long as the process."""
    from huggingface_hub import constants

    folder = Path(constants.HF_ASSETS_CACHE) / "psirag-ops"
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return folder if os.access(folder, os.W_OK) else _temporary(folder)


@cache
def _temporary(read_only: Path) -> Path:
    """It starts with links to what the read-only cache holds, as in an image with its models built in."""
    folder = Path(tempfile.mkdtemp(prefix="psirag-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    for path in read_only.glob("*"):
        if path.suffix != ".lock":
            (folder / path.name).symlink_to(path)
    return folder

"""Which GPU to use, found without importing torch on the machines that have none."""

import ctypes
import os
import platform
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

_assigned = 0


def gpu() -> str | None:
    """As torch names it."""
    kind = _kind()
    return f"cuda:{_assigned}" if kind == "cuda" else kind


def cuda_gpu() -> str | None:
    """Apple's GPUs lack float64, so some work needs this kind."""
    return gpu() if sys.platform != "darwin" and _kind() == "cuda" else None


def assign_gpu(address: str) -> None:
    """Use the GPU that a scheduler gave this process: a number among the visible ones, or a UUID."""
    global _assigned
    if address.isdecimal():
        _assigned = int(address)  # and not by hiding the rest, since the next task may be given another
    else:
        os.environ["CUDA_VISIBLE_DEVICES"] = address


@cache
def _kind() -> str | None:
    if not _has_driver():
        return None
    import torch

    return "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else None


def _has_driver() -> bool:
    """NVIDIA's, AMD's or Apple's."""
    with suppress(OSError):
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
        return True
    return Path("/dev/kfd").exists() or (platform.system(), platform.machine()) == ("Darwin", "arm64")

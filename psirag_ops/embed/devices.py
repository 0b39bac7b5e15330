"""Whether there is a GPU, without importing torch on the machines that have none."""

import ctypes
import platform
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path


@cache
def has_gpu() -> bool:
    if not _has_driver():
        return False
    import torch

    return torch.accelerator.is_available()


def _has_driver() -> bool:
    """NVIDIA's, AMD's or Apple's."""
    with suppress(OSError):
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
        return True
    return Path("/dev/kfd").exists() or (platform.system(), platform.machine()) == ("Darwin", "arm64")

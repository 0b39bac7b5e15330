"""Claiming a folder for an index."""

from psirag_ops.errors import InputError
from psirag_ops.folder import Folder

MARKER = "psirag-index.json"
_OURS = {"cache", "encoders", "lease", "live", "rolled-back", "runs", "versions"}


def claim(work: Folder) -> None:
    """Runs delete things under our folders' names, so those must not be somebody else's."""
    if work.exists(MARKER):
        return
    if work.fs.isfile(work.path):
        raise InputError(f"{work} is a file; --index takes a folder")
    names = set(work.names())
    if MARKER not in names and (taken := _OURS & names):
        raise InputError(
            f"{work} is not an index, and has a `{min(taken)}` of its own; choose another --index"
        )
    work.write(MARKER, '{"about": "This folder is a psirag-ops index. Sources that contain it skip it."}\n')

"""Claiming a folder for an index."""

import os

from psirag_ops.errors import InputError
from psirag_ops.folder import Folder

MARKER = "psirag-index.json"
OURS = {
    *("access", "answers", "cache", "encoders", "files", "home", "lease", "live", "rolled-back", "runs"),
    *("scan", "versions"),
}
RESERVE = "reserve"
"""A file that `gc` deletes first, to have room for its own bookkeeping on a full disk."""


def claim(work: Folder) -> None:
    """Runs delete things under our folders' names, so those must not be somebody else's."""
    if work.exists(MARKER):
        return
    if work.fs.isfile(work.path):
        raise InputError(f"{work} is a file; --index takes a folder")
    names = set(work.names())
    if MARKER not in names and (taken := OURS & names):
        raise InputError(
            f"{work} is not an index, and has a `{min(taken)}` of its own; choose another --index"
        )
    work.write(MARKER, '{"about": "This folder is a psirag-ops index. Sources that contain it skip it."}\n')


def reserve_space(work: Folder) -> None:
    if work.local and not work.exists(RESERVE):
        work.write(RESERVE, os.urandom(256 << 10))  # random, so that no file system compresses it

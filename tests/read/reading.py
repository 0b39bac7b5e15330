"""Calls a format's reader in this process."""

import io
import zipfile

from psirag_ops.read.content import Content
from psirag_ops.read.formats import format_of
from psirag_ops.settings.read import ReadSettings


def found_in(name, data):
    data = data.encode() if isinstance(data, str) else data
    return list(format_of(name).read(Content(io.BytesIO(data), len(data), False, ReadSettings())))


def text_of(name, data):
    return found_in(name, data)[0].text


def blocks_of(name, data):
    return text_of(name, data).strip().split("\n\n")


def zipped(members):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return file.getvalue()

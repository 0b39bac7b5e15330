"""What links one chunk to another: the names that it mentions, and the names that its document goes by."""

import re

from psirag_ops.keys import hash63

VERSION = 1

_NAME = re.compile(r"[A-Z]\w+(?: [A-Z]\w+)*")


def text_keys(embedded_text: str) -> list[int]:
    return sorted({hash63(f"m{name.casefold()}") for name in _NAME.findall(embedded_text)})


def document_keys(document_id: str, title: str, source: str) -> list[int]:
    return sorted({hash63(f"t{name.casefold()}") for name in (document_id, title) if name})

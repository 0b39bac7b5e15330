"""The chunking stage: TEXTS to CHUNKS."""

from dataclasses import replace

import pyarrow as pa
from tokenizers import Tokenizer

from psirag_ops.chunk.budget import Budget
from psirag_ops.chunk.cut import Chunk, Cutter, make_chunk
from psirag_ops.keys import digest
from psirag_ops.tables import CHUNKS
from psirag_ops.text.markdown import one_line

_BATCH_DOCUMENTS = 1024


def chunk_documents(texts: pa.Table, tokenizer: Tokenizer, prompt: str, max_tokens: int) -> pa.Table:
    """Each document's chunks in order. With `prompt` and special tokens, none is over `max_tokens`.

    Raises InputError if the prompt leaves no room for text.
    """
    budget = Budget(tokenizer, prompt, max_tokens)
    batches = (_chunk_batch(batch, budget) for batch in texts.to_batches(_BATCH_DOCUMENTS))
    return pa.Table.from_batches(batches, CHUNKS)


def _chunk_batch(batch: pa.RecordBatch, budget: Budget) -> pa.RecordBatch:
    keys, titles, texts, pages = (batch[name].to_pylist() for name in ("key", "title", "text", "pages"))
    titles = [one_line(title or "") for title in titles]
    # A chunk never spans pages, so that a citation's page is exact.
    whole = {
        row: make_chunk(text, 0, len(text), titles[row], "", 1 if pages[row] else None)
        for row, text in enumerate(texts)
        if budget.may_fit(titles[row] + text) and len(pages[row] or ()) < 2 and text.strip()
    }
    counts = dict(zip(whole, budget.embedded([chunk.text for chunk in whole.values()]), strict=True))
    owners: list[str] = []
    chunks: list[Chunk] = []
    for row, key in enumerate(keys):
        if row in whole and counts[row] <= budget.max_tokens:
            chunks.append(replace(whole[row], tokens=counts[row]))
        else:
            chunks += Cutter(titles[row], texts[row], budget).cut(pages[row])
        owners += [key] * (len(chunks) - len(owners))
    columns = {name: [getattr(chunk, name) for chunk in chunks] for name in Chunk.__slots__}
    text_keys = [digest(chunk.text) for chunk in chunks]
    return pa.RecordBatch.from_pydict({"key": owners, "text_key": text_keys, **columns}, CHUNKS)

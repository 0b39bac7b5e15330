"""Corpora of any size, made from wiki-100k's sentences and real vectors.

A document has a real passage's title, two of its sentences, and one sentence from each of three passages
near it in the Ψ tree. So it keeps to a topic, is no copy of another, and is one chunk.

The encoder averages a table of token vectors, fitted by least squares to the passages' real vectors. It is
an ordinary sentence-transformers model, so every command runs unchanged, and embedding takes little time.
"""

import argparse
import random
import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from tokenizers import Tokenizer

from benchmarks.common import indexed, write_records
from benchmarks.servers import Version, live_version
from psirag_ops.arrays import Floats
from psirag_ops.embed.describe import pinned_tokenizer
from psirag_ops.folder import Folder
from psirag_ops.pairs.vectors import unit
from psirag_ops.text.sentences import sentence_spans

PART = 50_000
"""Documents in one file."""
TEAMS = 20

_NEAR = 200  # places in the tree's order
_SENTENCE = range(20, 280)  # characters
_FIT_ROUNDS, _RIDGE = 10, 1e-4
_TINY = 1e-20  # some dimensions of the real vectors are always zero


class Derived:
    def __init__(self, args: argparse.Namespace) -> None:
        real = indexed(args, "wiki-100k")
        version = live_version(real)
        self._passages = list(_passages(version))
        self.encoder = args.work / "derived-encoder"
        if not self.encoder.exists():
            tokenizer = pinned_tokenizer(Folder.at(real / "encoders"), version.manifest.encoder.revision)
            _save_encoder(version, tokenizer, self.encoder)

    def documents(self, seed: int) -> Iterator[dict[str, Any]]:
        rng, passages = random.Random(seed), self._passages
        for number in range(sys.maxsize):
            place = rng.randrange(len(passages))
            title, own = passages[place]
            start = rng.randrange(max(1, len(own) - 1))
            near = (passages[(place + rng.randint(-_NEAR, _NEAR)) % len(passages)] for _ in range(3))
            yield {
                "id": f"{seed}-{number}",
                "title": f"{title} ({number})",
                "text": " ".join([*own[start : start + 2], *(rng.choice(other) for _, other in near)]),
                "team": f"team-{rng.randrange(TEAMS)}",
                "year": rng.randrange(1990, 2030),
            }

    def write(self, folder: Path, count: int, seed: int = 0, changed: float = 0.0) -> Path:
        """With `changed`, that share differs: half as many documents are gone, and as many are new."""
        documents, fresh = islice(self.documents(seed), count), self.documents(-1 - seed)
        gone = np.random.default_rng(seed).permutation(count)[: round(count * changed / 2)]
        new = dict(zip(gone.tolist(), fresh, strict=False))  # a larger share keeps a smaller one's changes
        mixed = (new.get(number, each) for number, each in enumerate(documents))
        for start in range(0, count, PART):
            write_records(folder / f"{start // PART:04d}.jsonl", islice(mixed, PART))
        return folder


def _passages(version: Version) -> Iterator[tuple[str, list[str]]]:
    """Each chunk's title and sentences, depth first."""
    table = version.nodes.table.select(["id", "text", "children"]).to_pylist()
    nodes, waiting = {node["id"]: node for node in table}, [table[-1]["id"]]
    while waiting:
        node = nodes[waiting.pop()]
        waiting += node["children"]
        title, _, text = node["text"].partition("\n")
        if not node["children"]:
            spans = sentence_spans(text)
            if sentences := [text[start:end] for start, end in spans if end - start in _SENTENCE]:
                yield title, sentences


def _save_encoder(version: Version, tokenizer: Tokenizer, folder: Path) -> None:
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import StaticEmbedding

    leaves = version.manifest.leaves
    texts, real = version.nodes.table["text"][:leaves].to_pylist(), version.nodes.vectors[:leaves]
    ids = [np.array(each.ids) for each in tokenizer.encode_batch_fast(texts, add_special_tokens=False)]
    lengths = np.array([len(each) for each in ids])
    shares = sparse.csr_array(
        (np.repeat(1 / lengths, lengths), np.concatenate(ids), np.append(0, lengths.cumsum())),
        (leaves, tokenizer.get_vocab_size()),
        np.float32,
    )
    shares.sum_duplicates()
    held_out = leaves // 20
    table = _least_squares(shares[held_out:], real[held_out:])
    cosine = np.vecdot(unit(shares[:held_out] @ table), real[:held_out]).mean()
    print(f"The derived encoder's mean cosine with held-out real vectors is {cosine:.2f}", file=sys.stderr)
    module = StaticEmbedding(Tokenizer.from_str(tokenizer.to_str()), table)
    SentenceTransformer(modules=[module], device="cpu").save(str(folder), create_model_card=False)


def _least_squares(shares: sparse.csr_array, targets: Floats) -> Floats:
    """Ridge regression by conjugate gradients, for all dimensions at once."""
    back = shares.T.tocsr()
    scale = 1 / (back.power(2).sum(axis=1)[:, None] + _RIDGE)
    residual = back @ targets
    table, direction = np.zeros_like(residual), scale * residual
    for _ in range(_FIT_ROUNDS):
        pushed, before = back @ (shares @ direction) + _RIDGE * direction, (scale * residual**2).sum(axis=0)
        step = before / ((direction * pushed).sum(axis=0) + _TINY)
        table += step * direction
        residual -= step * pushed
        direction = scale * residual + (scale * residual**2).sum(axis=0) / (before + _TINY) * direction
    return table

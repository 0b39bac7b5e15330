"""Chunking and keyword analysis: speed, how far an edit reaches, and BM25's recall."""

import random
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import bm25s
import pyarrow as pa
import Stemmer
from huggingface_hub import hf_hub_download
from semantic_text_splitter import MarkdownSplitter
from tokenizers import Tokenizer

from benchmarks.common import DEFAULT_ENCODER, parser, print_table, records, source, timed
from psirag_ops.chunk import chunk_documents
from psirag_ops.tables import TEXTS
from psirag_ops.text.terms import terms

MAX_TOKENS = 512
PARAGRAPHS = 300
DOCUMENTS = 10
EDITS = 20
ADDED = " The committee met again in the following spring, and it changed most of these arrangements."


def chunking(paragraphs: list[str]) -> None:
    tokenizer = Tokenizer.from_file(hf_hub_download(DEFAULT_ENCODER, "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.no_truncation()

    def ours(texts: list[str]) -> list[str]:
        table = pa.Table.from_pylist([{"key": "", "title": "", "text": text} for text in texts], TEXTS)
        return list(chunk_documents(table, tokenizer, "", MAX_TOKENS)["text"].to_pylist())

    splitter = MarkdownSplitter.from_huggingface_tokenizer(tokenizer, MAX_TOKENS - 2)
    chunkers: dict[str, Callable[[list[str]], list[str]]] = {
        "psirag": ours,
        "semantic-text-splitter": lambda texts: [c for chunks in splitter.chunk_all(texts) for c in chunks],
    }
    rows = []
    for shape, separator in (("paragraphs", "\n\n"), ("one line", " ")):
        texts = [separator.join(paragraphs[n * PARAGRAPHS : (n + 1) * PARAGRAPHS]) for n in range(DOCUMENTS)]
        edited = [
            separator.join(text + ADDED * (n == at) for n, text in enumerate(paragraphs[:PARAGRAPHS]))
            for at in random.Random(0).sample(range(PARAGRAPHS), EDITS)
        ]
        for name, cut in chunkers.items():
            before = set(cut(texts[:1]))
            seconds, chunks = timed(lambda cut=cut, texts=texts: cut(texts))
            new = [len(set(cut([text])) - before) for text in edited]
            speed = sum(map(len, texts)) / 1e6 / seconds
            rows.append([shape, name, f"{speed:.2f}", len(chunks), f"{sum(new) / EDITS:.1f}", max(new)])
    print_table(["text", "chunker", "MB/s", "chunks", "new chunks per edit", "at worst"], rows)


def stock_terms(texts: list[str]) -> list[list[str]]:
    return bm25s.tokenize(texts, stemmer=Stemmer.Stemmer("english"), return_ids=False, show_progress=False)


def our_terms(texts: list[str]) -> list[list[str]]:
    return [terms(text, keep_stop_words=True) for text in texts]


def recall(folder: Path, *, stock: bool) -> str:
    corpus = records(folder / "corpus.jsonl")
    questions = {row["_id"]: row["text"] for row in records(folder / "queries.jsonl")}
    gold = defaultdict(set)
    for line in (folder / "qrels" / "test.tsv").read_text().splitlines()[1:]:
        question, document, _ = line.split("\t")
        gold[questions[question]].add(document)
    index = bm25s.BM25(k1=1.2, b=0.75)
    index.index((stock_terms if stock else our_terms)(embedded(corpus)), show_progress=False)
    queries = stock_terms(list(gold)) if stock else [terms(question) for question in gold]
    found, _ = index.retrieve(queries, k=5, show_progress=False)
    shares = [
        len({corpus[row]["_id"] for row in rows} & wanted) / len(wanted)
        for rows, wanted in zip(found, gold.values(), strict=True)
    ]
    return f"{100 * sum(shares) / len(shares):.1f}"


def embedded(corpus: list[dict[str, str]]) -> list[str]:
    return [f"{row['title']}\n{row['text']}" for row in corpus]


def main() -> None:
    data = parser(__doc__).parse_args().data
    wiki = records(source(data, "wiki-100k"))
    chunking([row["text"] for row in wiki])
    texts, sets = embedded(wiki), ("2wiki", "xquad-zh")
    rows = [
        [name, f"{timed(lambda analyze=analyze: analyze(texts))[0]:.1f}"]
        + [recall(data / dataset, stock=analyze is stock_terms) for dataset in sets]
        for name, analyze in (("psirag", our_terms), ("bm25s.tokenize, stemmed", stock_terms))
    ]
    print_table(["analyzer", "100,000 passages, seconds", *(f"{name} Recall@5" for name in sets)], rows)


if __name__ == "__main__":
    main()

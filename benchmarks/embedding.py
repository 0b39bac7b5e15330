"""Embedding, and a whole `psirag index`, against stock float32 `SentenceTransformer.encode`."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.common import DEFAULT_ENCODER, parser, print_table, records, source, timed
from benchmarks.process import psirag

_STOCK_BATCH = 32


def recall_at_5(dataset, corpus, passages, queries):
    ids = np.array([record["_id"] for record in corpus])
    gold = {}
    for line in (dataset / "qrels" / "test.tsv").read_text().splitlines()[1:]:
        query, document, _ = line.split("\t")
        gold.setdefault(query, set()).add(document)
    best = np.argsort(-(queries @ passages.T), axis=1)[:, :5]
    asked = [gold[query["_id"]] for query in records(dataset / "queries.jsonl")]
    return 100 * np.mean(
        [len(want & set(ids[rows])) / len(want) for want, rows in zip(asked, best, strict=True)]
    )


def some_batches(texts, every):
    """Whole batches as stock forms them, since it would pad a random sample more than it does the corpus."""
    ordered = sorted(texts, key=len, reverse=True)
    starts = range(every // 2 * _STOCK_BATCH, len(texts) - _STOCK_BATCH + 1, every * _STOCK_BATCH)
    return [text for start in starts for text in ordered[start : start + _STOCK_BATCH]]


def run_again_with_avx2_only():
    with tempfile.TemporaryDirectory() as scratch:
        code, library = Path(__file__).with_name("avx2_only.c"), f"{scratch}/avx2_only.so"
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", code, "-o", library], check=True)
        command = [word for word in sys.orig_argv if word != "--avx2"]
        # Workers would otherwise put Python's handler of faults in place of the library's.
        variables = {"LD_PRELOAD": library, "PYTHONFAULTHANDLER": ""}
        return subprocess.run(command, env=os.environ | variables).returncode


def main():
    options = parser(__doc__)
    options.add_argument("--set", default="2wiki")
    options.add_argument("--model", default=DEFAULT_ENCODER)
    options.add_argument("--every", type=int, default=1, help="time only every n-th batch, and skip recall")
    options.add_argument("--avx2", action="store_true", help="hide newer instructions from every contender")
    options.add_argument("--torch", action="store_true", help="also time the path of unconverted models")
    options.add_argument("--whole", action="store_true", help="also time `psirag index`, start-up included")
    args = options.parse_args()
    if args.avx2:
        sys.exit(run_again_with_avx2_only())

    import torch
    from sentence_transformers import SentenceTransformer

    from psirag_ops.embed.describe import describe_encoder
    from psirag_ops.embed.encoder import Encoder, document_encoder, query_encoder
    from psirag_ops.embed.torch_model import TorchModel
    from psirag_ops.folder import Folder
    from psirag_ops.settings.embed import EmbedSettings

    dataset = args.data / args.set
    corpus = records(source(args.data, args.set))
    everything = [f"{record['title']}\n{record['text']}" for record in corpus]
    texts = everything if args.every == 1 else some_batches(everything, args.every)
    questions = [query["text"] for query in records(dataset / "queries.jsonl")]
    with tempfile.TemporaryDirectory() as scratch:
        info = describe_encoder(EmbedSettings(model=args.model), Folder.at(f"{scratch}/pins"))
        ours = document_encoder(info, sum(map(len, everything)))
        stock = SentenceTransformer(args.model, model_kwargs={"dtype": torch.float32})

        def encode(batch):
            return stock.encode(batch, normalize_embeddings=True)

        contenders = [
            ("stock float32 `encode`", encode, encode),
            ("psirag-ops", ours.documents, query_encoder(info).queries),
        ]
        if args.torch:
            unconverted = Encoder(info, TorchModel.load(info))
            contenders.append(("psirag-ops in torch", unconverted.documents, unconverted.queries))
        tokens, all_tokens = (sum(map(len, stock.tokenizer(some).input_ids)) for some in (texts, everything))
        print(f"{torch.backends.cpu.get_cpu_capability()}; {tokens:,} of {all_tokens:,} tokens\n")
        rows, baseline, exact = [], None, None
        for name, passages, queries in contenders:
            asked = queries(questions if args.every == 1 else questions[:8])  # warms it up, too
            began = time.process_time()
            seconds, vectors = timed(lambda passages=passages: passages(texts))
            baseline, exact = (seconds, vectors) if baseline is None else (baseline, exact)
            recall = f"{recall_at_5(dataset, corpus, vectors, asked):.1f}" if args.every == 1 else ""
            speed = f"{seconds:.1f}", f"{time.process_time() - began:.1f}", f"{baseline / seconds:.2f}"
            rows.append([name, *speed, f"{np.vecdot(vectors, exact).mean():.4f}", recall])
        print_table(["encoder", "seconds", "CPU seconds", "speed-up", "mean cosine", "Recall@5"], rows)
        if not args.whole:
            return

        place = ("--index", f"{scratch}/index", "--embed-model", args.model)
        before = sum(os.times()[2:4])
        seconds, _, report = psirag("index", source(args.data, args.set), *place, "--json")
    stages, share = report["seconds"], seconds / (baseline * all_tokens / tokens)
    print_table(
        ["whole `psirag index`, s", "CPU seconds", "of stock `encode`", *stages],
        [
            [
                f"{seconds:.1f}",
                f"{sum(os.times()[2:4]) - before:.1f}",
                f"{share:.2f}",
                *(f"{value:.1f}" for value in stages.values()),
            ]
        ],
    )


if __name__ == "__main__":
    main()

"""Embedding, and a whole `psirag index`, against stock float32 `SentenceTransformer.encode`."""

import tempfile

import numpy as np

from benchmarks.common import DEFAULT_ENCODER, parser, print_table, records, source, timed
from benchmarks.process import psirag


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


def main():
    options = parser(__doc__)
    options.add_argument("--set", default="2wiki")
    options.add_argument("--model", default=DEFAULT_ENCODER)
    options.add_argument("--whole", action="store_true", help="also time `psirag index`, start-up included")
    args = options.parse_args()

    import torch
    from sentence_transformers import SentenceTransformer

    from psirag_ops.embed.describe import describe_encoder
    from psirag_ops.embed.encoder import document_encoder, query_encoder
    from psirag_ops.folder import Folder
    from psirag_ops.settings.embed import EmbedSettings

    dataset = args.data / args.set
    corpus = records(source(args.data, args.set))
    texts = [f"{record['title']}\n{record['text']}" for record in corpus]
    questions = [query["text"] for query in records(dataset / "queries.jsonl")]
    with tempfile.TemporaryDirectory() as scratch:
        info = describe_encoder(EmbedSettings(model=args.model), Folder.at(f"{scratch}/pins"))
        ours = document_encoder(info, sum(map(len, texts)))
        stock = SentenceTransformer(args.model, model_kwargs={"dtype": torch.float32})

        def encode(batch):
            return stock.encode(batch, normalize_embeddings=True)

        rows, baseline = [], None
        for name, passages, queries in (
            ("stock float32 `encode`", encode, encode),
            ("psirag-ops", ours.documents, query_encoder(info).queries),
        ):
            asked = queries(questions)  # warms it up, too
            seconds, vectors = timed(lambda passages=passages: passages(texts))
            baseline = baseline or seconds
            recall = recall_at_5(dataset, corpus, vectors, asked)
            rows.append(
                [
                    name,
                    f"{seconds:.1f}",
                    f"{len(texts) / seconds:.1f}",
                    f"{baseline / seconds:.2f}",
                    f"{recall:.1f}",
                ]
            )
        print_table(["encoder", "seconds", "passages/s", "speed-up", "Recall@5"], rows)
        if not args.whole:
            return

        place = ("--index", f"{scratch}/index", "--embed-model", args.model)
        seconds, _, report = psirag("index", source(args.data, args.set), *place, "--json")
    stages = report["seconds"]
    print_table(
        ["whole `psirag index`, s", "of stock `encode`", *stages],
        [[f"{seconds:.1f}", f"{seconds / baseline:.2f}", *(f"{value:.1f}" for value in stages.values())]],
    )


if __name__ == "__main__":
    main()

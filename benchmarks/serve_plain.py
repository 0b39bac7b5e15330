"""The baseline of `benchmarks.serve`: the hybrid search endpoint that one would write in an afternoon.

It takes its chunks, their vectors and the encoder's name from an index, and nothing else.
"""

import argparse
from collections import Counter
from pathlib import Path
from typing import Any

import bm25s
import numpy as np
import Stemmer
import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel
from sentence_transformers import SentenceTransformer

from benchmarks.servers import live_version
from psirag_ops.settings.search import SearchSettings

CANDIDATES = SearchSettings().candidates


class Body(BaseModel):
    query: str
    k: int = 5


def create_app(folder: Path) -> FastAPI:
    manifest, nodes = (version := live_version(folder)).manifest, version.nodes
    texts = nodes.table["text"][: manifest.leaves].to_pylist()
    vectors = np.array(nodes.vectors[: manifest.leaves], np.float32)
    model = SentenceTransformer(manifest.encoder.model)
    stemmer, keywords = Stemmer.Stemmer("english"), bm25s.BM25()
    keywords.index(bm25s.tokenize(texts, stemmer=stemmer, show_progress=False), show_progress=False)
    app = FastAPI()

    @app.get("/healthz")
    def health() -> None:
        pass

    @app.post("/search")
    def search(body: Body) -> dict[str, Any]:
        scores = vectors @ model.encode(body.query, normalize_embeddings=True, show_progress_bar=False)
        best = np.argpartition(-scores, CANDIDATES)[:CANDIDATES]
        words = bm25s.tokenize(body.query, stemmer=stemmer, return_ids=False, show_progress=False)
        matching = keywords.retrieve(words, k=CANDIDATES, show_progress=False).documents[0]
        fused = Counter[int]()
        for ranking in (best[np.argsort(-scores[best])], matching):
            fused.update({row: 1 / (60 + rank) for rank, row in enumerate(ranking.tolist(), 1)})
        return {
            "hits": [{"id": row, "text": texts[row], "score": rrf} for row, rrf in fused.most_common(body.k)]
        }

    return app


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("index")
    parser.add_argument("--port", type=int, required=True)
    args = parser.parse_args()
    uvicorn.run(create_app(Path(args.index)), port=args.port, log_level="warning", access_log=False)

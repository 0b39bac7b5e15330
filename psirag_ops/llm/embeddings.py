"""Asks an OpenAI-style `/v1/embeddings` server for vectors."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import orjson

from psirag_ops.arrays import Floats
from psirag_ops.llm.client import ATTEMPTS
from psirag_ops.llm.errors import ReplyError, TooLongError
from psirag_ops.llm.meter import Meter
from psirag_ops.llm.server import Server
from psirag_ops.llm.wire import Failure, Fault
from psirag_ops.settings.llm import ServerSettings

# Stored indexes hold a vector of this text, so it cannot change.
PROBE = "Seven ferries left the harbour before dawn, carrying 40 tonnes of salt."
_PROBE_DIMENSIONS = 256
_SAME_MODEL = 0.99  # a cosine; another precision or batch gives more than 0.999


@dataclass(frozen=True)
class _Vectors:
    rows: Floats
    tokens: tuple[int, int] = (0, 0)


def fingerprint(vector: Floats) -> tuple[float, ...]:
    """What is kept of the vector of `PROBE`."""
    return tuple(round(value, 5) for value in vector[:_PROBE_DIMENSIONS].tolist())


def same_model(vector: Floats, dimensions: int, probe: Sequence[float]) -> bool:
    """Whether this vector of `PROBE` is from the model with that fingerprint."""
    start, known = vector[:_PROBE_DIMENSIONS], np.array(probe)
    least = _SAME_MODEL * np.linalg.norm(start) * np.linalg.norm(known)
    return len(vector) == dimensions and bool(start @ known >= least)


class Embeddings:
    """Thread-safe. Given a model's fingerprint, each request also carries `PROBE`, and a server whose
    vector for it differs is not used."""

    def __init__(
        self, settings: ServerSettings, model: str, dimensions: int = 0, probe: Sequence[float] = ()
    ) -> None:
        self.server = Server(settings, model, Meter())
        self._dimensions, self._probe = dimensions, probe
        self._encoding = "base64"

    def request(self, texts: Sequence[str]) -> Floats:
        """Unit rows, from one request.

        Raises `TooLongError` or `ReplyError` if the server will not take these texts together, and
        `RejectedError` or `UnavailableError` if it takes none.
        """
        inputs = [text.encode(errors="replace").decode() for text in texts] + [PROBE] * bool(self._probe)
        for attempt in range(ATTEMPTS):
            body = {"input": inputs, "encoding_format": self._encoding}
            result = self.server.send("embeddings", body, partial(self._parse, len(inputs)))
            if not isinstance(result, Failure):
                return result.rows[: len(texts)]
            problem = result.message
            if result.fault is Fault.TOO_LONG:
                raise TooLongError(f"the text is too long for the embedding server ({problem})")
            if body["encoding_format"] == "base64" and ("encoding_format" in problem or "base64" in problem):
                self._encoding = "float"
            elif len(texts) > 1 and problem.startswith("HTTP 4"):  # it may take fewer at once
                break
            else:
                self.server.pause(attempt)
        raise ReplyError(f"the embedding server gave no vector ({problem}); see its log")

    def _parse(self, count: int, answer: bytes, _: bytes) -> _Vectors | Failure:
        try:
            data = sorted(orjson.loads(answer)["data"], key=lambda item: item.get("index", 0))
            rows = np.array([_decode(item["embedding"]) for item in data], np.float32)
        except (KeyError, TypeError, AttributeError) as error:
            raise ValueError("not a list of embeddings") from error
        if rows.ndim != 2 or len(rows) != count:
            return Failure(Fault.REQUEST, "the reply does not have one vector for each text")
        lengths = np.linalg.norm(rows, axis=1, keepdims=True)
        if not (np.isfinite(lengths).all() and lengths.all()):
            return Failure(Fault.REQUEST, "a vector is zero or not finite")
        rows /= lengths
        if self._probe and not same_model(rows[-1], self._dimensions, self._probe):
            return Failure(
                Fault.REJECTED,
                "its vectors are not those of the model that the index was built with; serve that model "
                "again, or run `psirag index` to embed the corpus with this one",
            )
        return _Vectors(rows)


def _decode(embedding: str | list[float]) -> Floats | list[float]:
    """Some servers send numbers whichever encoding was asked for."""
    return np.frombuffer(base64.b64decode(embedding), "<f4") if isinstance(embedding, str) else embedding

"""An OpenAI-compatible server that does as a test says. It injects faults and counts calls; it cannot think.

server = scripted()                                       # answers every call with a made-up abstract
server = scripted(lambda call: {"answer": "yes"})         # a dict is sent as JSON, a str as it is
server = scripted(in_turn(Error(503), "not JSON"))        # then the default
corpus.refresh(documents, llm=server.llm)
"""

import base64
import hashlib
import json
import re
import socket
import sys
import threading
import time
import zlib
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


@dataclass(frozen=True)
class Call:
    number: int
    body: dict

    @property
    def messages(self):
        return self.body["messages"]

    @property
    def prompt(self):
        return "\n".join(message["content"] for message in self.messages)

    @property
    def user(self):
        return self.messages[-1]["content"]


@dataclass(frozen=True)
class Say:
    content: str | None
    finish_reason: str = "stop"
    reasoning: str | None = None


@dataclass(frozen=True)
class Error:
    status: int
    message: str = "scripted failure"
    headers: dict = field(default_factory=dict)
    fields: dict = field(default_factory=dict)


@dataclass(frozen=True)
class Raw:
    """A 200 with this body, sent a byte at a time if there is a `pause`."""

    body: bytes
    pause: float = 0.0


HANG, DROP = object(), object()
"""No reply until the server stops; the connection closed without a reply."""


def in_turn(*replies):
    return lambda call: replies[call.number] if call.number < len(replies) else None


def made_up_abstract(call, words=60):
    """Words from all over the prompt, and its digest, so that another prompt gets another abstract."""
    said = [word for word in call.user.split() if not word.startswith("[")]
    digest = hashlib.sha256(call.user.encode()).hexdigest()
    mark = "".join(chr(ord("a") + int(digit, 16)) for digit in digest[:8])
    summary = " ".join([mark, *said[:: len(said) // words + 1]])
    return {"summary": f"{summary}.", "keywords": [mark, *said[:3]]}


@pytest.fixture
def unchecked(monkeypatch):
    """Abstracts pass their checks, whatever a script makes them say."""
    monkeypatch.setattr("psirag_ops.abstract.model.fault_of", lambda *_: None)


class ScriptedServer:
    """`script(call)` returns a dict, a str, `Say`, `Error`, `Raw`, `HANG`, `DROP`, or None for the default.

    `flavour` is "vllm", "llama", "ollama", which cuts long prompts without saying so, or "plain", which
    tells neither its context length nor its usage.
    """

    path = "/v1/chat/completions"

    def __init__(
        self,
        script=None,
        *,
        model="scripted",
        flavour="vllm",
        context=8192,
        latency=0.0,
        slots=64,
        api_key=None,
        count=lambda text: len(text.split()),
    ):
        self.script, self.model, self.flavour, self.context = script, model, flavour, context
        self.latency, self.api_key, self.count = latency, api_key, count
        self.calls = []
        """Those that reached the script."""
        self.too_long = self.prompt_tokens = self.completion_tokens = self.most_at_once = 0
        self._at_once, self._port, self._connections = 0, 0, set()
        self._lock, self._slots = threading.Lock(), threading.Semaphore(slots)

    @property
    def url(self):
        return f"http://127.0.0.1:{self._port}/v1"

    @property
    def llm(self):
        """The `[llm]` section that uses this server."""
        return {"url": self.url, "model": self.model}

    def start(self):
        """After `stop`, on the same port."""
        self._stopped = threading.Event()
        self._http = _Http(("127.0.0.1", self._port), _Handler)
        self._http.owner, self._port = self, self._http.server_address[1]
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def stop(self):
        """As if killed: open connections break, and new ones are refused."""
        self._http.shutdown()
        self._http.server_close()
        for connection in list(self._connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        self._stopped.set()

    __enter__ = start

    def __exit__(self, *_):
        self.stop()

    def _models(self):
        details = {
            "vllm": {"owned_by": "vllm", "max_model_len": self.context},
            "llama": {"owned_by": "llamacpp", "meta": {"n_ctx": self.context}},
        }
        return {"object": "list", "data": [{"id": self.model, **details.get(self.flavour, {})}]}

    def _refusal(self, body, tokens):
        if self.flavour == "llama":
            fields = {"type": "exceed_context_size_error", "n_prompt_tokens": tokens, "n_ctx": self.context}
            message = f"request ({tokens} tokens) exceeds the available context size ({self.context} tokens)"
        elif body["model"] != self.model:
            return Error(
                404, f"The model `{body['model']}` does not exist.", fields={"type": "NotFoundError"}
            )
        else:
            tokens += body.get("max_tokens", 0) if self.flavour == "plain" else 0
            fields = {"type": "BadRequestError", "param": "input_tokens"}
            message = f"This model's maximum context length is {self.context} tokens."
        if tokens <= self.context:
            return None
        with self._lock:
            self.too_long += 1
        return Error(400, message, fields=fields)

    def _complete(self, body):
        tokens = sum(self.count(message["content"]) for message in body["messages"])
        if self.flavour == "ollama" and tokens >= self.context:
            tokens = self.context // 2 + 2
        if refusal := self._refusal(body, tokens):
            return refusal
        with self._lock:
            self.calls.append(call := Call(len(self.calls), body))
            self._at_once += 1
            self.most_at_once = max(self.most_at_once, self._at_once)
        try:
            with self._slots:
                time.sleep(self.latency)
                reply = self.script(call) if self.script else None
        finally:
            with self._lock:
                self._at_once -= 1
        reply = made_up_abstract(call) if reply is None else reply
        reply = json.dumps(reply, ensure_ascii=False) if isinstance(reply, dict) else reply
        reply = Say(reply) if isinstance(reply, str) else reply
        if not isinstance(reply, Say):
            return reply
        wanted = min(self.count(reply.content or ""), body.get("max_tokens", self.context))
        if self.flavour in ("vllm", "llama") and wanted > self.context - tokens:
            reply = Say("word " * (self.context - tokens), "length")
        usage = {"prompt_tokens": tokens, "completion_tokens": self.count(reply.content or "")}
        with self._lock:
            self.prompt_tokens += usage["prompt_tokens"]
            self.completion_tokens += usage["completion_tokens"]
        message = {"role": "assistant", "content": reply.content, "reasoning": reply.reasoning}
        choice = {"index": 0, "message": message, "finish_reason": reply.finish_reason}
        completion = {"object": "chat.completion", "model": self.model, "choices": [choice]}
        return completion if self.flavour == "plain" else completion | {"usage": usage}


class ScriptedEmbedder(ScriptedServer):
    """Serves `/v1/embeddings` with sums of random word vectors, drawn from `weights`.

    `script(call)` may return a fault. The "ollama" flavour cuts long texts, and sends no base64.
    """

    path = "/v1/embeddings"

    def __init__(self, script=None, *, weights=0, most_texts=2048, **options):
        super().__init__(script, **options)
        self.weights, self.most_texts = weights, most_texts

    @property
    def embed(self):
        """The `[embed]` section that uses this server."""
        return self.llm

    def vector(self, text):
        """A token is a word, or up to eight bytes of one."""
        seeds = [[self.weights, zlib.crc32(token)] for token in self._tokens(text)]
        return sum(_word_vector(*seed) for seed in seeds)

    def _tokens(self, text):
        return re.findall(rb"[^\s.,]{1,8}", text.lower().encode()) or [b""]

    def _complete(self, body):
        if self.flavour != "llama" and body["model"] != self.model:
            return Error(404, f"The model `{body['model']}` does not exist.")
        if len(body["input"]) > self.most_texts:
            return Error(400, f"batch size is invalid, it should not be larger than {self.most_texts}")
        with self._lock:
            self.calls.append(call := Call(len(self.calls), body))
        if self.script and (fault := self.script(call)):
            return fault
        data = []
        for number, text in enumerate(body["input"]):
            if len(tokens := self._tokens(text)) > self.context and self.flavour != "ollama":
                return Error(400, f"This model's maximum context length is {self.context} tokens.")
            vector = self.vector(b" ".join(tokens[: self.context]).decode(errors="ignore"))
            packed = body["encoding_format"] == "base64" and self.flavour != "ollama"
            embedding = base64.b64encode(vector.tobytes()).decode() if packed else vector.tolist()
            data.append({"index": number, "embedding": embedding})
        return {"object": "list", "data": data[::-1]}


@cache
def _word_vector(*seed):
    import numpy as np

    return np.random.default_rng(seed).standard_normal(128, np.float32)


class _Http(ThreadingHTTPServer):
    request_queue_size = 1024

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), OSError):  # a client that hangs up is no news
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.owner._connections.add(self.connection)
        try:
            super().handle()
        finally:
            self.server.owner._connections.discard(self.connection)

    def do_GET(self):
        self._send(self._wrong("/v1/models") or self.server.owner._models())

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self._send(self._wrong(self.server.owner.path) or self.server.owner._complete(body))

    def log_message(self, *_):
        pass

    def _wrong(self, path):
        key, given = self.server.owner.api_key, self.headers.get("Authorization")
        if key and given != f"Bearer {key}":
            return Error(401, f"Incorrect API key provided: {given}")
        return None if self.path == path else Error(404, "Not Found")

    def _send(self, reply):
        if reply is HANG:
            self.server.owner._stopped.wait()
        if reply is HANG or reply is DROP:
            self.close_connection = True
            return
        status, headers = (reply.status, reply.headers) if isinstance(reply, Error) else (200, {})
        if isinstance(reply, Error):
            reply = {"error": {"message": reply.message, "code": reply.status, **reply.fields}}
        raw = reply if isinstance(reply, Raw) else Raw(json.dumps(reply).encode())
        self.send_response(status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(raw.body),
            **headers,
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        for part in [bytes([byte]) for byte in raw.body] if raw.pause else [raw.body]:
            self.wfile.write(part)
            time.sleep(raw.pause)


@pytest.fixture
def scripted():
    """`scripted(script, **options)` starts a `ScriptedServer`, which stops with the test."""
    with ExitStack() as stack:
        yield lambda script=None, **options: stack.enter_context(ScriptedServer(script, **options))


@pytest.fixture
def scripted_embedder():
    with ExitStack() as stack:
        yield lambda script=None, **options: stack.enter_context(ScriptedEmbedder(script, **options))


@pytest.fixture
def short_waits(monkeypatch):
    """Retries back off by milliseconds."""
    monkeypatch.setattr("psirag_ops.llm.server._FIRST_WAIT", 0.002)

"""Relays in front of the real servers, which add faults, TLS and passwords."""

import http.client
import socket
import threading
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from select import select
from urllib.parse import quote, urlsplit

PASSWORD = "hunter@hunter/hunter?hunter#hunter%hunter:é"


def as_user(url, user, password=PASSWORD):
    parts = urlsplit(url)
    return parts._replace(netloc=f"{user}:{quote(password, safe='')}@{parts.hostname}:{parts.port}").geturl()


def with_port(url, port):
    parts = urlsplit(url)
    user, at, _ = parts.netloc.rpartition("@")
    return parts._replace(netloc=f"{user}{at}127.0.0.1:{port}").geturl()


class Relay:
    """While `state` is "down" it hangs up on everybody, and while "frozen" it passes nothing on."""

    def __init__(self, url, tls=None):
        self.state = "up"
        self.on_request = lambda data: None
        self._target, self._tls = urlsplit(url), tls
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = with_port(url, self._listener.getsockname()[1])
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self.state = "closed"

    def _accept(self):
        with self._listener:
            while self.state != "closed":
                if select([self._listener], [], [], 0.05)[0]:
                    threading.Thread(
                        target=self._serve, args=self._listener.accept()[:1], daemon=True
                    ).start()

    def _serve(self, client):
        with (
            suppress(OSError),
            client,
            socket.create_connection((self._target.hostname, self._target.port)) as server,
        ):
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if self._tls and self._target.scheme.startswith("postgres"):
                client.recv(8)  # Postgres's clients ask first
                client.sendall(b"S")
            with self._tls.wrap_socket(client, server_side=True) if self._tls else client as front:
                self._pump(front, server)

    def _pump(self, client, server):
        while self.state in ("up", "frozen"):
            for source in select([client, server] if self.state == "up" else [], [], [], 0.02)[0]:
                if not (data := source.recv(1 << 16)):
                    return
                if source is client:
                    self.on_request(data)
                if self.state != "up":
                    break
                (server if source is client else client).sendall(data)


@contextmanager
def http_relay(url, answer):
    """Yields a URL served by `answer(request, body, forward) -> (status, body)`."""
    target = urlsplit(url)

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            def forward(body):
                with closing(http.client.HTTPConnection(target.hostname, target.port)) as connection:
                    connection.request(self.command, self.path, body, {"Content-Type": "application/json"})
                    reply = connection.getresponse()
                    return reply.status, reply.read()

            status, body = answer(self, self.rfile.read(int(self.headers.get("Content-Length", 0))), forward)
            self.send_response(status)
            self.send_header("Content-Type", "application/json" if body[:1] == b"{" else "text/plain")
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_PUT = do_POST = do_DELETE = respond  # noqa: N815

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield with_port(url, server.server_port)
        finally:
            server.shutdown()

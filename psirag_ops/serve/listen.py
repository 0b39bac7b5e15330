"""Running the application under Uvicorn."""

import socket

import uvicorn
from fastapi import FastAPI

from psirag_ops.errors import InputError

_BACKLOG = 2048


def bind(host: str, port: int) -> socket.socket:
    """Done before the encoder is loaded, so that a port in use is reported at once."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        raise InputError(
            f"cannot listen on {host} port {port}: {error.strerror}; try another --port"
        ) from None


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def server_for(app: FastAPI) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        log_level="warning",
        access_log=False,
        backlog=_BACKLOG,
        ws="none",
        proxy_headers=False,
        timeout_keep_alive=75,  # longer than proxies keep a connection, so none closes as they reuse it
        timeout_graceful_shutdown=10,
    )
    return uvicorn.Server(config)

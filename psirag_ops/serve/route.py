"""What stands before every route that reads the corpus: the caller is checked, then the body."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

import orjson
from fastapi import HTTPException, Request, Response
from fastapi.routing import APIRoute

from psirag_ops.serve.bodies import MAX_BODY_BYTES
from psirag_ops.serve.service import Service


class GuardedRoute(APIRoute):
    """FastAPI reads a body before it runs dependencies, so one of those would check the key too late."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def guarded(request: Request) -> Response:
            service: Service = request.app.state.service
            request.state.groups = service.access.groups_of(request)
            if request.method == "POST":
                request = _JsonRequest(request, await _read(request, service.settings.timeout))
            return await handle(request)

        return guarded


class _JsonRequest(Request):
    def __init__(self, request: Request, content: bytes) -> None:
        super().__init__(request.scope, request.receive)
        self._content = content

    async def body(self) -> bytes:
        return self._content

    async def json(self) -> Any:
        """Unlike the standard parser, orjson refuses NaN, lone surrogates and runaway nesting."""
        try:
            return orjson.loads(self._content)
        except orjson.JSONDecodeError as error:
            raise HTTPException(400, f"the body is not valid JSON: {error}") from None


async def _read(request: Request, timeout: float) -> bytes:
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise HTTPException(415, "send the body as JSON, with `Content-Type: application/json`")
    content = bytearray()
    try:
        async with asyncio.timeout(timeout):
            async for part in request.stream():
                content += part
                if len(content) > MAX_BODY_BYTES:
                    raise HTTPException(413, f"the body has more than {MAX_BODY_BYTES:,} bytes; send less")
    except TimeoutError:
        raise HTTPException(408, f"the body did not arrive within {timeout:g} s") from None
    return bytes(content)

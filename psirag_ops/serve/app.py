"""The ASGI application."""

import logging
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

from fastapi import Depends, FastAPI
from fastapi.security import HTTPBearer

from psirag_ops.errors import PsiragError
from psirag_ops.index import Index
from psirag_ops.serve import asking, corpus, operations, pages
from psirag_ops.serve.failures import handle_failures
from psirag_ops.serve.metrics import Measured, Metrics
from psirag_ops.serve.replies import Problem
from psirag_ops.serve.service import Service

_FAILURES: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Problem, "description": "The request is refused; `detail` says why."},
    503: {"model": Problem, "description": "A store or the model is down, or the server is full. Try again."},
}
_log = logging.getLogger(__name__)


def create_app(index: Index, groups: Iterable[str] = ()) -> FastAPI:
    """`groups` are every caller's when `index.settings.serve` has no keys. It does not close the index."""
    service = Service(index, groups)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        try:
            service.warm_up()
        except PsiragError as error:
            _log.warning("Answering 503 until this is mended: %s", error)
        yield
        for lane in service.lanes:
            lane.close()

    app = FastAPI(
        title="psirag-ops",
        version=version("psirag-ops"),
        summary="Search, context and answers from a Ψ-RAG tree.",
        lifespan=lifespan,
        docs_url=None,  # both pages load their scripts from a CDN
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.service = service
    app.state.metrics = metrics = Metrics(service.lanes)
    # `GuardedRoute` checks the key; this only declares it in OpenAPI.
    security = [Depends(HTTPBearer(auto_error=False))] if service.access.keys else []
    for router in (corpus.router, asking.router, operations.router):
        app.include_router(router, responses=_FAILURES, dependencies=security)
    app.include_router(operations.public)
    app.include_router(pages.router)
    handle_failures(app)
    app.add_middleware(pages.Hardened)
    app.add_middleware(Measured, metrics)
    return app

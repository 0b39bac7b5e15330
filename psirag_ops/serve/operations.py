"""The routes for load balancers and Prometheus."""

from contextlib import suppress

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST

from psirag_ops.errors import PsiragError, UnavailableError
from psirag_ops.serve.metrics import Metrics
from psirag_ops.serve.replies import Health, Problem
from psirag_ops.serve.route import GuardedRoute
from psirag_ops.serve.service import CurrentCaller, Service

public = APIRouter()
router = APIRouter(route_class=GuardedRoute)


@public.get("/healthz", responses={503: {"model": Problem}})
async def check_health(request: Request) -> Health:
    """200 if a search works now. Needs no key."""
    service: Service = request.app.state.service
    try:
        return Health(version=await service.probes.run(service.probe))
    except PsiragError:  # the cause may name hosts and folders
        raise UnavailableError("the index cannot be searched now; a search gives the cause") from None


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def read_metrics(request: Request, caller: CurrentCaller) -> Response:
    """In Prometheus's text format, also while a store is down."""
    metrics: Metrics = request.app.state.metrics
    status = None
    with suppress(PsiragError, OSError):
        status = await caller.service.probes.run(caller.service.index.status)
    return Response(metrics.render(status), media_type=CONTENT_TYPE_LATEST)

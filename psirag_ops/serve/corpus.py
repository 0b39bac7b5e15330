"""The routes that read the corpus without a language model."""

from typing import Annotated, TypeVar, get_args

from fastapi import APIRouter, HTTPException, Query, Response

from psirag_ops.search import search, search_many
from psirag_ops.search.context import Context, context
from psirag_ops.serve import browse
from psirag_ops.serve.bodies import BatchBody, ContextBody, Scoped, SearchBody, Text
from psirag_ops.serve.replies import BatchReply, SearchReply, StatusReply, reply
from psirag_ops.serve.route import GuardedRoute
from psirag_ops.serve.service import CurrentCaller
from psirag_ops.settings.search import Mode

T = TypeVar("T")

router = APIRouter(route_class=GuardedRoute)


@router.post("/search", response_model=SearchReply)
async def search_one(body: SearchBody, caller: CurrentCaller) -> Response:
    """The best `k` hits, as `psirag search --json` prints them."""
    hits = await caller.read(
        caller.service.reads, body, lambda view, how: search(view, body.query, body.k, how)
    )
    return reply(hits.to_json())


@router.post("/search/batch", response_model=BatchReply)
async def search_batch(body: BatchBody, caller: CurrentCaller) -> Response:
    """Several searches on one version."""
    results = await caller.read(
        caller.service.batches, body, lambda view, how: search_many(view, body.queries, body.k, how)
    )
    return reply({"version": results[0].version, "results": [hits.to_json() for hits in results]})


@router.post("/context", response_model=Context)
async def build_context(body: ContextBody, caller: CurrentCaller) -> Response:
    """The best chunks and abstracts that fit `max_tokens`, ready for a prompt."""
    built = await caller.read(
        caller.service.reads,
        body,
        lambda view, how: context(view, body.question, body.max_tokens, how, widen=body.widen),
    )
    return reply(built.to_json())


@router.get("/nodes", response_model=browse.Page)
async def list_nodes(
    caller: CurrentCaller,
    parent: Text | None = None,
    offset: Annotated[int, Query(ge=0, le=1 << 40)] = 0,
    limit: Annotated[int, Query(ge=1, le=1000)] = 200,
) -> Response:
    """The children of `parent`, or without one the highest nodes that the caller may see."""
    found = await caller.read(
        caller.service.reads, Scoped(), lambda view, _: browse.page(view, parent, offset, limit)
    )
    return reply(_known(found))


@router.get("/nodes/{node_id}", response_model=browse.Details)
async def read_node(node_id: Text, caller: CurrentCaller) -> Response:
    """A node's text, its sources and the path to it. A hidden node is answered like an unknown one."""
    found = await caller.read(caller.service.reads, Scoped(), lambda view, _: browse.details(view, node_id))
    return reply(_known(found))


@router.get("/status")
async def read_status(caller: CurrentCaller) -> StatusReply:
    """The kept versions, with what each changed and spent. Counts are of the whole corpus."""
    index = caller.service.index
    status = await caller.service.reads.run(index.status)
    # A definition names paths and groups, which are the operator's to see.
    versions = tuple(each.model_copy(update={"definition": None}) for each in status.versions)
    return StatusReply(
        **dict(status) | {"versions": versions},
        name=index.settings.name,
        groups=sorted(caller.groups),
        mode=index.settings.search.mode,
        modes=list(get_args(Mode)),
        can_ask=bool(index.settings.llm.url),
    )


def _known(found: T | None) -> T:
    if found is None:
        raise HTTPException(
            404, "the live version has no such node; ids change when a refresh changes a node"
        )
    return found

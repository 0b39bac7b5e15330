"""The routes that read the corpus without a language model."""

from functools import partial
from typing import Annotated, TypeVar, get_args

from fastapi import APIRouter, HTTPException, Query, Response

from psirag_ops.search import search, search_many
from psirag_ops.search.context import Context, context
from psirag_ops.search.document import Document, document
from psirag_ops.search.history import Changes, entries_of
from psirag_ops.serve import browse
from psirag_ops.serve.access import narrowed
from psirag_ops.serve.bodies import BatchBody, ContextBody, Scoped, SearchBody, ShowBody, Text
from psirag_ops.serve.replies import BatchReply, ChangesReply, SearchReply, StatusReply, reply
from psirag_ops.serve.route import GuardedRoute
from psirag_ops.serve.service import CurrentCaller
from psirag_ops.settings.search import Mode
from psirag_ops.store.protocol import View
from psirag_ops.store.scope import Scope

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


@router.get("/topics", response_model=browse.Page)
async def list_topics(
    caller: CurrentCaller,
    offset: Annotated[int, Query(ge=0, le=1 << 40)] = 0,
    limit: Annotated[int, Query(ge=1, le=1000)] = 200,
) -> Response:
    """The nodes that divide what the caller may see into topics, largest first."""
    return reply(
        await caller.read(
            caller.service.reads, Scoped(), lambda view, _: browse.topic_page(view, offset, limit)
        )
    )


@router.get("/changes", response_model=ChangesReply)
async def read_changes(
    caller: CurrentCaller, limit: Annotated[int, Query(ge=1, le=10_000)] = 100
) -> Response:
    """The documents that the live version changed or skipped, as far as the caller may read them."""

    def read(view: View, _: object) -> dict[str, object]:
        live = view.manifest
        found = Changes.of(entries_of(view, live, Scope(caller.groups)), limit)
        return {"version": live.version, "rolled_back": live.rolled_back, **vars(found)}

    return reply(await caller.read(caller.service.batches, Scoped(), read))


@router.post("/show", response_model=Document)
async def show_document(body: ShowBody, caller: CurrentCaller) -> Response:
    """A document's state and chunks, as `psirag show --json`. A hidden one seems unknown."""
    index, scope = caller.service.index, Scope(narrowed(caller.groups, body.groups))
    settings = index.settings.search.changed(mode=body.mode)
    look_up = partial(document, index.store, scope, body.document, body.query, settings)
    return reply(await caller.service.batches.run(look_up))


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

"""The routes that put a question to the agent."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable
from typing import Any

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.sse import EventSourceResponse, format_sse_event
from starlette.requests import ClientDisconnect

from psirag_ops.agent import Answer, Step, ask
from psirag_ops.errors import PsiragError
from psirag_ops.serve.bodies import AskBody
from psirag_ops.serve.replies import Problem, reply, to_json
from psirag_ops.serve.route import GuardedRoute
from psirag_ops.serve.service import Caller, CurrentCaller
from psirag_ops.settings.base import override
from psirag_ops.settings.search import SearchSettings
from psirag_ops.store.protocol import View

_PATIENCE_SECONDS = 3  # a refresh can wait for a model server to restart; a caller would rather know

router = APIRouter(
    route_class=GuardedRoute, responses={409: {"model": Problem, "description": "The server has no model."}}
)


class _AbandonedError(Exception):
    """Stops the agent between steps once nobody waits for its answer."""


@router.post("/ask", response_model=Answer)
async def ask_question(body: AskBody, caller: CurrentCaller, request: Request) -> Response:
    """The agent's answer, citations and steps, as `psirag ask --json` prints them."""
    answer = asyncio.create_task(_answer(body, caller, lambda _: None))
    hang_up = asyncio.ensure_future(request.receive())  # after the body, only a disconnect can arrive
    try:
        await asyncio.wait([answer, hang_up], return_when=asyncio.FIRST_COMPLETED)
        if not answer.done():
            raise ClientDisconnect
        return reply(answer.result().to_json())
    finally:
        answer.cancel()
        hang_up.cancel()


@router.post("/ask/stream", response_class=Response, responses={200: {"content": {"text/event-stream": {}}}})
async def ask_streamed(body: AskBody, caller: CurrentCaller) -> Response:
    """Server-sent events: `step` for each of the agent's steps, then `answer` as from `/ask`, or `error`."""
    events = _events(body, caller)
    first = await anext(events)  # until there is one, a failure can still have its own status

    async def stream() -> AsyncIterator[bytes]:
        try:
            yield first
            async for event in events:
                yield event
        except PsiragError as error:
            yield _event("error", {"detail": str(error)})

    return EventSourceResponse(stream(), headers={"X-Accel-Buffering": "no"})


async def _events(body: AskBody, caller: Caller) -> AsyncIterator[bytes]:
    loop, steps = asyncio.get_running_loop(), asyncio.Queue[Step | None]()
    answer = loop.create_task(
        _answer(body, caller, lambda step: loop.call_soon_threadsafe(steps.put_nowait, step))
    )
    answer.add_done_callback(lambda _: steps.put_nowait(None))
    try:
        while step := await steps.get():
            yield _event("step", step.to_json())
        yield _event("answer", answer.result().to_json())
    finally:
        answer.cancel()


async def _answer(body: AskBody, caller: Caller, report: Callable[[Step], object]) -> Answer:
    llm = caller.service.index.settings.llm
    if not llm.url:
        raise HTTPException(409, "this server has no language model; start it with --llm-url and --llm-model")
    llm = override(llm, {"patience": min(llm.patience, _PATIENCE_SECONDS)})
    abandoned = threading.Event()

    def on_step(step: Step) -> None:
        if abandoned.is_set():
            raise _AbandonedError
        report(step)

    def work(view: View, how: SearchSettings) -> Answer:
        history = [(turn.question, turn.answer) for turn in body.history]
        return ask(view, body.question, llm, how, history=history, long=body.long, on_step=on_step)

    try:
        return await caller.read(caller.service.asks, body, work)
    finally:
        abandoned.set()


def _event(name: str, data: Any) -> bytes:
    return format_sse_event(event=name, data_str=to_json(data).decode())

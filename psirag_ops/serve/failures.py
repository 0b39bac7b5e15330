"""Every failure as a status and `{"detail": the cause}`."""

import logging

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.requests import ClientDisconnect

from psirag_ops.errors import InputError, PsiragError

_MOST_PROBLEMS = 5
_log = logging.getLogger(__name__)


def handle_failures(app: FastAPI) -> None:
    app.exception_handler(RequestValidationError)(_invalid)
    app.exception_handler(InputError)(_refused)
    app.exception_handler(PsiragError)(_unavailable)
    app.exception_handler(OSError)(_unreadable)
    app.exception_handler(ClientDisconnect)(_gone)
    app.exception_handler(Exception)(_broken)


async def _invalid(_: Request, error: RequestValidationError) -> Response:
    """FastAPI's own reply repeats the input, which may be a megabyte."""
    problems = []
    for problem in error.errors()[:_MOST_PROBLEMS]:
        field = ".".join(str(part)[:80] for part in problem["loc"][1:]) or problem["loc"][0]
        what = "unknown field" if problem["type"] == "extra_forbidden" else problem["msg"]
        problems.append(f"{field}: {what.removeprefix('Value error, ')}")
    return JSONResponse({"detail": "; ".join(problems)}, 422)


async def _refused(_: Request, error: InputError) -> Response:
    return JSONResponse({"detail": str(error)}, 422)


async def _unavailable(_: Request, error: PsiragError) -> Response:
    return JSONResponse({"detail": str(error)}, 503, {"Retry-After": "1"})


async def _unreadable(request: Request, error: OSError) -> Response:
    _log.error("cannot read the index: %s", error)
    return await _unavailable(request, PsiragError("the index's files cannot be read; see the server's log"))


async def _gone(_: Request, __: ClientDisconnect) -> Response:
    return Response(status_code=499)  # nobody receives it; nginx's code, for the metrics


async def _broken(_: Request, __: Exception) -> Response:
    return JSONResponse({"detail": "the server failed; its log has the cause"}, 500)

"""The service's routes, and the limits that keep it answering under any load."""

import time
from importlib.metadata import version
from typing import Any

import msgspec
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.exception_handlers import http_exception_handler
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from ood_edge.runtime.errors import BackendError
from ood_edge.runtime.results.row import Result
from ood_edge.runtime.run.loop import Run
from ood_edge.runtime.run.part_types import PartType, View
from ood_edge.runtime.run.parts import Part
from ood_edge.runtime.service.access import authorise, require_known_query
from ood_edge.runtime.service.metrics import Metrics
from ood_edge.runtime.service.options import Limits
from ood_edge.runtime.service.requests import Requests
from ood_edge.runtime.service.screen import Board, screen_routes
from ood_edge.runtime.service.uploads import Uploads

MAX_PART_ID = 256

_QUERY = ("part_id", "part_type", "view")
_QUEUE_FULL = "The queue is full. Try again."
_RETRY = {"Retry-After": "1"}
_BACKEND_DOWN = "The backend failed or hangs. See the service's log."
_RESULT = {"content": {"application/json": {"schema": {"$ref": "#/components/schemas/Result"}}}}
_ANSWERS: dict[int | str, dict[str, Any]] = {
    200: {"description": "An `accept` or `review` result.", **_RESULT},
    202: {"description": "The part has no verdict until its other views have been sent."},
    422: {"description": "An `error`: the body is no readable image, or a view is.", **_RESULT},
    400: {"description": "A query parameter is unknown, missing, repeated or too long."},
    408: {"description": "The upload stalled."},
    413: {"description": "The body is over the limit."},
    500: {"description": "The backend failed or hangs."},
    503: {"description": "The queue is full."},
    507: {"description": "The result could not be recorded."},
}
_TAKES = {
    "parameters": [
        {"name": name, "in": "query", "schema": {"type": "string", "maxLength": MAX_PART_ID}}
        for name in _QUERY
    ],
    "requestBody": {
        "required": True,
        "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
    },
}


def build_app(
    run: Run, board: Board, metrics: Metrics, token: str | None, limits: Limits
) -> FastAPI:
    service = _Service(run, board, metrics, token, limits)
    # The interactive pages would load their scripts from the internet.
    app = FastAPI(
        title="ood-edge",
        version=version("ood-edge"),
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
    )
    app.post("/score", responses=_ANSWERS, openapi_extra=_TAKES)(service.score)
    app.add_middleware(service.gate)
    app.exception_handler(HTTPException)(service.refuse)
    app.get("/health")(service.health)
    app.get("/ready")(service.ready)
    app.get("/metrics")(service.metrics)
    app.include_router(screen_routes(run, board, token), include_in_schema=False)
    schemas = msgspec.json.schema_components([Result], ref_template="#/components/schemas/{name}")
    app.openapi().setdefault("components", {}).setdefault("schemas", {}).update(schemas[1])
    return app


class _Service:
    """Everything but scoring runs on the event loop's one thread, so nothing needs a lock."""

    def __init__(
        self, run: Run, board: Board, metrics: Metrics, token: str | None, limits: Limits
    ) -> None:
        self._engine, self._board, self._metrics = run.engine, board, metrics
        self._token, self._limits = token, limits
        self._engine.health.hang_s = limits.hang_s
        self._requests = Requests(run.engine, limits.workers or run.engine.workers)
        total_bytes = limits.queue * limits.body_bytes
        self._uploads = Uploads(limits.body_bytes, total_bytes, limits.upload_s)
        self._in_hand = 0
        metrics.waiting.set_function(lambda: self._in_hand)
        metrics.follow(run)

    def gate(self, app: ASGIApp) -> ASGIApp:
        """Turn overload away before routing, where it costs a fraction as much."""
        busy = JSONResponse({"detail": _QUEUE_FULL}, 503, _RETRY)
        refused = self._metrics.refused.labels(503)

        async def gated(scope: Scope, receive: Receive, send: Send) -> None:
            if scope.get("path") == "/score" and self._in_hand >= self._limits.queue:
                refused.inc()
                self._board.forget_last_part()
                await busy(scope, receive, send)
            else:
                await app(scope, receive, send)

        return gated

    async def refuse(self, request: Request, refusal: HTTPException) -> Response:
        path, code = request.scope["path"], refusal.status_code
        if path == "/score":
            self._board.forget_last_part()  # Its OK must not be taken for this part's.
        if path == "/score" or code in (400, 401, 403):
            self._metrics.refused.labels(code).inc()
        return await http_exception_handler(request, refusal)

    async def score(self, request: Request) -> Response:
        """Score one image. The body is the file's own bytes."""
        started = time.monotonic()
        authorise(request, self._token)
        require_known_query(request, *_QUERY)
        part_id, type_name, view = map(request.query_params.get, _QUERY)
        if len(part_id or "") > MAX_PART_ID:
            raise HTTPException(400, f"part_id is over {MAX_PART_ID} characters. Shorten it.")
        part_type = self._part_type(type_name)
        view = _view(part_type, view, part_id)
        if request.headers.get("content-type", "").startswith("multipart/"):
            raise HTTPException(415, "Send the file itself, not a form: curl --data-binary @FILE.")
        image = await self._uploads.read(request)
        try:
            part = await self._queue(image, part_type, view, part_id)
        finally:
            self._uploads.release(image)
        self._metrics.request_seconds.observe(time.monotonic() - started)
        return _answer(part)

    def _part_type(self, name: str | None) -> PartType:
        part_types = self._engine.part_types
        if name is None:
            found = part_types.named()
        else:
            found = next((t for t in part_types if name in {str(t.number), *t.spellings}), None)
        if found is None:
            raise HTTPException(400, f"Give a part_type from: {part_types.choices}.")
        return found

    async def _queue(
        self, image: bytes, part_type: PartType, view: View, part_id: str | None
    ) -> Part:
        """Only a whole image takes a place, so a sender that stalls holds none."""
        if self._in_hand >= self._limits.queue:
            raise HTTPException(503, _QUEUE_FULL, _RETRY)
        self._in_hand += 1
        try:
            return await self._requests.inspect(image, part_type, view, part_id)
        except BackendError as error:
            raise HTTPException(500, _BACKEND_DOWN) from error
        finally:
            self._in_hand -= 1

    async def health(self, request: Request) -> dict[str, str]:
        """The process is answering."""
        require_known_query(request)
        return {"status": "ok"}

    async def ready(self, request: Request) -> dict[str, str]:
        """The model is loaded, its backend works, and results can be recorded."""
        require_known_query(request)
        if self._engine.health.is_down:
            raise HTTPException(503, _BACKEND_DOWN)
        if self._engine.writer.failure:
            raise HTTPException(503, "Results cannot be recorded. See the service's log.")
        return {"status": "ok"}

    async def metrics(self, request: Request) -> Response:
        """In Prometheus's text format."""
        authorise(request, self._token)
        require_known_query(request)
        return Response(generate_latest(self._metrics.registry), media_type=CONTENT_TYPE_LATEST)


def _view(part_type: PartType, view: View, part_id: str | None) -> View:
    views = list(part_type.inspectors)
    if view is None and len(views) == 1:
        return views[0]
    if view not in views:
        names = ", ".join(filter(None, views))
        raise HTTPException(400, f"Give a view from: {names}." if names else "Leave view out.")
    if len(views) > 1 and not part_id:
        raise HTTPException(400, "Give the same part_id with each view of a part.")
    return view


def _answer(part: Part) -> Response:
    if not part.outcome.done():
        if not part.missing:
            raise HTTPException(500, _BACKEND_DOWN)
        return JSONResponse({"verdict": None, "missing_views": part.missing}, 202)
    outcome = part.outcome.result()
    if not outcome.is_recorded:
        raise HTTPException(507, "The result could not be recorded. See the service's log.")
    code = 422 if "error" in (outcome.row.status, outcome.row.verdict) else 200
    return Response(outcome.row.to_json(), code, media_type="application/json")

"""The service's routes, and the limits that keep it answering under any load."""

import secrets
import time
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any, NoReturn

import msgspec
from fastapi import FastAPI, HTTPException, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from ood_edge.runtime.errors import BackendError
from ood_edge.runtime.parallel import default_workers
from ood_edge.runtime.results.row import Result
from ood_edge.runtime.scorer import Scorer
from ood_edge.runtime.service.metrics import Metrics
from ood_edge.runtime.service.uploads import Uploads
from ood_edge.runtime.service.workers import Workers

MAX_PART_ID = 256

_QUEUE_FULL = "The queue is full. Try again."
_RETRY = {"Retry-After": "1"}
_BACKEND_DOWN = "The backend failed or hangs. See the service's log."
_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
_RESULT = {"content": {"application/json": {"schema": {"$ref": "#/components/schemas/Result"}}}}
_ANSWERS: dict[int | str, dict[str, Any]] = {
    200: {"description": "An `accept` or `review` result.", **_RESULT},
    422: {"description": "An `error` result: the body is not a readable image.", **_RESULT},
    400: {"description": "A query parameter is unknown, repeated or too long."},
    408: {"description": "The upload stalled."},
    413: {"description": "The body is over the limit."},
    500: {"description": "The backend failed or hangs."},
    503: {"description": "The queue is full."},
}
_TAKES = {
    "parameters": [
        {"name": "part_id", "in": "query", "schema": {"type": "string", "maxLength": MAX_PART_ID}}
    ],
    "requestBody": {
        "required": True,
        "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
    },
}


@dataclass(frozen=True)
class Limits:
    workers: int | None = None
    queue: int = 32
    """Whole images in hand at once, those being scored included."""
    body_bytes: int = 32 * 2**20
    upload_s: float = 30
    head_s: float = 10
    """For a request's headers, from connecting or from the last answer."""
    hang_s: float = 30
    """A backend that takes longer over one image has hung."""


def create_app(scorer: Scorer, token: str | None = None, limits: Limits | None = None) -> FastAPI:
    """Without a `token`, it answers only requests that are addressed to this machine's loopback."""
    limits = limits or Limits()
    workers = Workers(scorer, limits.workers or default_workers(), limits.hang_s)
    service = _Service(workers, token, limits)
    # The interactive pages would load their scripts from the internet.
    app = FastAPI(
        title="ood-edge",
        version=version("ood-edge"),
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
    )
    app.state.workers, app.state.limits = workers, limits
    app.post("/score", responses=_ANSWERS, openapi_extra=_TAKES)(service.score)
    app.add_middleware(service.gate)
    app.get("/health")(service.health)
    app.get("/ready")(service.ready)
    app.get("/metrics")(service.metrics)
    schemas = msgspec.json.schema_components([Result], ref_template="#/components/schemas/{name}")
    app.openapi().setdefault("components", {}).setdefault("schemas", {}).update(schemas[1])
    return app


class _Service:
    """Everything but scoring runs on the event loop's one thread, so nothing needs a lock."""

    def __init__(self, workers: Workers, token: str | None, limits: Limits) -> None:
        self._workers, self._token, self._limits = workers, token, limits
        total_bytes = limits.queue * limits.body_bytes
        self._uploads = Uploads(limits.body_bytes, total_bytes, limits.upload_s)
        self._in_hand = 0
        self._metrics = Metrics()
        self._metrics.waiting.set_function(lambda: self._in_hand)

    def gate(self, app: ASGIApp) -> ASGIApp:
        """Turn overload away before routing, where it costs a fraction as much."""
        busy = JSONResponse({"detail": _QUEUE_FULL}, 503, _RETRY)
        refused = self._metrics.refused.labels(503)

        async def gated(scope: Scope, receive: Receive, send: Send) -> None:
            if scope.get("path") == "/score" and self._in_hand >= self._limits.queue:
                refused.inc()
                await busy(scope, receive, send)
            else:
                await app(scope, receive, send)

        return gated

    async def score(self, request: Request) -> Response:
        """Score one image. The body is the file's own bytes."""
        started, part_id = time.monotonic(), request.query_params.get("part_id")
        self._authorise(request)
        self._require_known_query(request, "part_id")
        if len(part_id or "") > MAX_PART_ID:
            self._refuse(400, f"part_id is over {MAX_PART_ID} characters. Shorten it.")
        if request.headers.get("content-type", "").startswith("multipart/"):
            self._refuse(415, "Send the file itself, not a form: curl --data-binary @FILE.")
        try:
            image = await self._uploads.read(request)
        except HTTPException as refusal:
            self._metrics.refused.labels(refusal.status_code).inc()
            raise
        try:
            result = await self._queue(image, part_id)
        finally:
            self._uploads.release(image)
        self._metrics.record(result, time.monotonic() - started)
        code = 422 if result.status == "error" else 200
        return Response(result.to_json(), code, media_type="application/json")

    async def _queue(self, image: bytes, part_id: str | None) -> Result:
        """Only a whole image takes a place, so a sender that stalls holds none."""
        if self._in_hand >= self._limits.queue:
            self._refuse(503, _QUEUE_FULL, _RETRY)
        self._in_hand += 1
        try:
            return await self._workers.score(image, part_id)
        except BackendError:
            self._refuse(500, _BACKEND_DOWN)
        finally:
            self._in_hand -= 1

    async def health(self, request: Request) -> dict[str, str]:
        """The process is answering."""
        self._require_known_query(request)
        return {"status": "ok"}

    async def ready(self, request: Request) -> dict[str, str]:
        """The model is loaded and warm, and its backend neither hangs nor failed the last image."""
        self._require_known_query(request)
        if self._workers.has_failed or self._workers.hung:
            raise HTTPException(503, _BACKEND_DOWN)
        return {"status": "ok"}

    async def metrics(self, request: Request) -> Response:
        """In Prometheus's text format."""
        self._authorise(request)
        self._require_known_query(request)
        return Response(generate_latest(self._metrics.registry), media_type=CONTENT_TYPE_LATEST)

    def _authorise(self, request: Request) -> None:
        if self._token is None:
            # A web page can reach loopback too: under its own name, or with an Origin.
            if request.url.hostname not in _LOOPBACK_NAMES or "origin" in request.headers:
                self._refuse(403, "With no token, only programs on this machine may ask.")
            return
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        matches = secrets.compare_digest(given.encode("latin-1"), self._token.encode())
        if not (matches and scheme.lower() == "bearer"):
            challenge = {"WWW-Authenticate": "Bearer"}
            self._refuse(401, "Send the header `Authorization: Bearer TOKEN`.", challenge)

    def _require_known_query(self, request: Request, *known: str) -> None:
        """A caller must not believe that a parameter took effect when it did not."""
        for name in request.query_params:
            if name not in known:
                takes = ", ".join(known) or "none"
                self._refuse(400, f"Unknown query parameter {name!r}. This route takes {takes}.")
            if len(request.query_params.getlist(name)) > 1:
                self._refuse(400, f"{name} is given more than once. Give it once.")

    def _refuse(self, code: int, message: str, headers: dict[str, str] | None = None) -> NoReturn:
        self._metrics.refused.labels(code).inc()
        raise HTTPException(code, message, headers)

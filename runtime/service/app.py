"""The service's routes, and the limits that keep it answering under any load."""

import asyncio
import secrets
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any, NoReturn

import msgspec
from fastapi import FastAPI, HTTPException, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.requests import ClientDisconnect
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from ood_edge.runtime.errors import BackendError
from ood_edge.runtime.parallel import default_workers
from ood_edge.runtime.progress import log
from ood_edge.runtime.results.row import Result
from ood_edge.runtime.scorer import Scorer
from ood_edge.runtime.service.metrics import Metrics

MAX_PART_ID = 256

_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
_RESULT = {"content": {"application/json": {"schema": {"$ref": "#/components/schemas/Result"}}}}
_ANSWERS: dict[int | str, dict[str, Any]] = {
    200: {"description": "An `accept` or `review` result.", **_RESULT},
    422: {"description": "An `error` result: the body is not a readable image.", **_RESULT},
    413: {"description": "The body is over the limit."},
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
    """Requests in hand at once, those being uploaded or scored included."""
    body_bytes: int = 32 * 2**20
    upload_s: float = 30


def create_app(scorer: Scorer, token: str | None = None, limits: Limits | None = None) -> FastAPI:
    """Without a `token`, it answers only requests that are addressed to this machine's loopback."""
    service = _Service(scorer, token, limits or Limits())
    # The interactive pages would load their scripts from the internet.
    app = FastAPI(title="ood-edge", version=version("ood-edge"), docs_url=None, redoc_url=None)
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

    def __init__(self, scorer: Scorer, token: str | None, limits: Limits) -> None:
        self._scorer, self._token, self._limits = scorer, token, limits
        self._pool = ThreadPoolExecutor(limits.workers or default_workers())
        self._in_hand, self._broken = 0, False
        self._metrics = Metrics()
        self._metrics.waiting.set_function(lambda: self._in_hand)

    def gate(self, app: ASGIApp) -> ASGIApp:
        """Turn overload away before routing, where it costs a fraction as much."""
        busy = JSONResponse({"detail": "The queue is full. Try again."}, 503, {"Retry-After": "1"})
        refused = self._metrics.refused.labels(503)

        async def gated(scope: Scope, receive: Receive, send: Send) -> None:
            if scope.get("path") != "/score":
                await app(scope, receive, send)
            elif self._in_hand >= self._limits.queue:
                refused.inc()
                await busy(scope, receive, send)
            else:
                self._in_hand += 1
                try:
                    await app(scope, receive, send)
                finally:
                    self._in_hand -= 1

        return gated

    async def score(self, request: Request) -> Response:
        """Score one image. The body is the file's own bytes."""
        started, part_id = time.monotonic(), request.query_params.get("part_id")
        self._authorise(request)
        if len(part_id or "") > MAX_PART_ID:
            self._refuse(400, f"part_id is over {MAX_PART_ID} characters. Shorten it.")
        if request.headers.get("content-type", "").startswith("multipart/"):
            self._refuse(415, "Send the file itself, not a form: curl --data-binary @FILE.")
        try:
            image = await asyncio.wait_for(self._read(request), self._limits.upload_s)
            result = await asyncio.wrap_future(
                self._pool.submit(self._scorer.score, image, part_id)
            )
        except (asyncio.TimeoutError, ClientDisconnect):
            self._refuse(408, f"The upload did not finish within {self._limits.upload_s:g} s.")
        except BackendError as error:
            self._broken = True
            log.error("%s", error)
            self._refuse(500, "The backend failed. See the service's log.")
        self._broken = self._broken and result.status == "error"
        self._metrics.record(result, time.monotonic() - started)
        code = 422 if result.status == "error" else 200
        return Response(result.to_json(), code, media_type="application/json")

    async def health(self) -> dict[str, str]:
        """The process is answering."""
        return {"status": "ok"}

    async def ready(self) -> dict[str, str]:
        """The model is loaded and warm, and its backend did not fail the last image."""
        if self._broken:
            raise HTTPException(503, "The backend failed. See the service's log.")
        return {"status": "ok"}

    async def metrics(self, request: Request) -> Response:
        """In Prometheus's text format."""
        self._authorise(request)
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

    async def _read(self, request: Request) -> bytes:
        limit, body = self._limits.body_bytes, bytearray()
        too_large = f"The image is over {limit / 2**20:g} MiB. Scale it down, or raise the limit."
        if int(request.headers.get("content-length", 0)) > limit:
            self._refuse(413, too_large)
        async for chunk in request.stream():
            body += chunk
            if len(body) > limit:
                self._refuse(413, too_large)
        return bytes(body)

    def _refuse(self, code: int, message: str, headers: dict[str, str] | None = None) -> NoReturn:
        self._metrics.refused.labels(code).inc()
        raise HTTPException(code, message, headers)

"""The page's routes, and the guard that keeps other web sites out of them."""

import json
from collections.abc import Awaitable, Callable
from importlib.resources import files
from typing import Any

import msgspec
from fastapi import FastAPI, Request, Response

from ood_edge.calibrate.review.labelling import Answer, Labelling
from ood_edge.calibrate.review.views import describe
from ood_edge.runtime.errors import OodEdgeError

MAX_BODY_BYTES = 16 * 2**20

_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "connect-src 'self'; img-src blob: data:; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def create_app(labelling: Labelling) -> FastAPI:
    """All but pictures run on the event loop's one thread, so `labelling` needs no lock."""
    app = FastAPI(openapi_url=None)
    app.middleware("http")(_guard)
    app.exception_handler(OodEdgeError)(lambda _, error: _json({"detail": str(error)}, 409))
    page = {f.name: f.read_bytes() for f in (files(__package__) / "page").iterdir() if f.is_file()}

    def show(cluster: int | None, **more: Any) -> Response:
        return _json(describe(labelling, cluster) | more)

    @app.get("/api/group")
    async def cluster(start: int = 0, back: bool = False, done: bool = False) -> Response:
        """The first cluster from `start` that waits or, with `done`, that very one."""
        if not labelling.queue.clusters:
            return show(None)
        start %= len(labelling.queue.clusters)
        return show(start if done else labelling.waiting_from(start, -1 if back else 1))

    @app.post("/api/labels")
    async def label(request: Request) -> Response:
        answers = await _read_answers(request)
        labelling.label(answers)
        return show(labelling.waiting_from(labelling.queue.cluster_of[next(iter(answers))]))

    @app.post("/api/undo")
    async def undo() -> Response:
        undone, places = labelling.undo(), labelling.queue.cluster_of
        if not undone:
            raise OodEdgeError("There is nothing to undo.")
        return show(places.get(undone[0], labelling.waiting_from(0)), undone=undone)

    @app.post("/api/reload")
    async def reload() -> Response:
        labelling.reload()
        return show(labelling.waiting_from(0))

    @app.get("/api/stale")
    async def stale() -> Response:
        return _json(labelling.queue.stale)

    @app.get("/api/picture")
    def picture(id: str, thumbnail: bool = False) -> Response:
        content = labelling.originals.jpeg(labelling.row(id), thumbnail=thumbnail)
        return Response(content, media_type="image/jpeg")

    @app.get("/")
    @app.get("/{name}")
    async def static(name: str = "index.html") -> Response:
        if name not in page:
            return _json({"detail": "There is no such page."}, 404)
        return Response(page[name], media_type=_TYPES.get(name.rpartition(".")[2]))

    return app


async def _guard(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
    headers = request.headers
    host = headers.get("host", "")
    allowed = (
        # Another name is a site that points its DNS here. Any port will do, for SSH tunnels.
        host.partition(":")[0] in ("127.0.0.1", "localhost")
        and headers.get("origin", f"http://{host}") == f"http://{host}"
        # No other site's image, form or script can add a header without the server's consent.
        and ("x-review" in headers or not request.scope["path"].startswith("/api/"))
    )
    refusal = {"detail": "Only the review page, opened at 127.0.0.1, may ask."}
    response = await answer(request) if allowed else _json(refusal, 403)
    response.headers.update(_HEADERS)
    return response


async def _read_answers(request: Request) -> dict[str, Answer]:
    length = request.headers.get("content-length", "")
    if not length.isdecimal() or int(length) > MAX_BODY_BYTES:
        raise OodEdgeError(f"Send labels with a Content-Length, of up to {MAX_BODY_BYTES} bytes.")
    try:
        answers = msgspec.json.decode(await request.body(), type=dict[str, Answer])
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise OodEdgeError(f"Those are not labels: {error}.") from error
    if not answers:
        raise OodEdgeError("There is no frame to label.")
    return answers


def _json(value: Any, code: int = 200) -> Response:
    # As ASCII, which can also carry a file name that is not valid UTF-8.
    return Response(json.dumps(value), code, media_type="application/json")

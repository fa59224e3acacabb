"""The page's routes."""

import asyncio
import json
from importlib.resources import files
from typing import Annotated, Any, Literal

import msgspec
from fastapi import FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from starlette.background import BackgroundTask

from ood_edge.calibrate.review.answers import Answer
from ood_edge.calibrate.review.audit import DEFAULT_EVENTS
from ood_edge.calibrate.review.guard import guard, read_body
from ood_edge.calibrate.review.page_exports import Kind, export
from ood_edge.calibrate.review.reviewing import Review
from ood_edge.calibrate.review.views import crop_of, describe, summary
from ood_edge.calibrate.review.visits import MAX_GROUP, Filter
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.media.regions import WHOLE

_PICTURES_FIRST_S = 0.3
_CALLS_AT_ONCE = 20
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "txt": "text/plain"}


class _Body(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    pass


class _Showing(_Body):
    filter: Filter = Filter()
    seen: tuple[str, ...] = ()
    visits: Annotated[list[str], msgspec.Meta(max_length=MAX_GROUP)] | None = None
    """These very ones, in place of the next group."""


class _Labelling(_Body):
    answers: Annotated[dict[str, Answer], msgspec.Meta(min_length=1)]
    by_frame: bool = False


class _Undoing(_Body):
    decision: int | None
    """The one that the page takes for the latest."""


class _Renaming(_Body):
    old: str
    new: str


class _Drawing(_Body):
    events: int = DEFAULT_EVENTS


class _Exporting(_Body):
    kind: Kind


def create_app(review: Review) -> FastAPI:
    """All that changes `review` runs on the event loop's one thread, so it needs no lock."""
    app = FastAPI(openapi_url=None)
    app.middleware("http")(guard)
    app.exception_handler(OodEdgeError)(lambda _, error: _json({"detail": str(error)}, 409))
    _add_reading(app, review)
    _add_writing(app, review)
    folder = files(__package__) / "page"
    page = {
        f"{within}{file.name}": file.read_bytes()
        for within in ("", "parts/", "vendor/")
        for file in (folder / within).iterdir()
        if file.is_file()
    }

    @app.get("/{name:path}")
    async def static(name: str) -> Response:
        if (name := name or "index.html") not in page:
            return _json({"detail": "There is no such page."}, 404)
        return Response(page[name], media_type=_TYPES.get(name.rpartition(".")[2]))

    return app


def _add_reading(app: FastAPI, review: Review) -> None:
    @app.post("/api/group")
    async def group(request: Request) -> Response:
        asked = await read_body(request, _Showing)
        if asked.visits is None:
            visits = review.next_group(asked.filter, seen=asked.seen)
        else:
            visits = review.group_of(asked.visits, asked.filter)
        views = [describe(visit, blind=asked.filter.status == "audit") for visit in visits]
        response = _json({"summary": summary(review, asked.filter), "visits": views})
        response.background = BackgroundTask(call_events)
        return response

    async def call_events() -> None:
        """A few at a time, so that no request waits long."""
        await asyncio.sleep(_PICTURES_FIRST_S)
        while review.frames.call_events(_CALLS_AT_ONCE):
            await asyncio.sleep(0)

    @app.get("/api/picture")
    async def picture(id: str, size: Literal["full", "small", "crop"] = "full") -> Response:
        if (row := review.frames.row(review.frames.number(id))) is None:
            raise OodEdgeError("Its row is no longer in the results.")
        crop = crop_of(row, review.frames.model_of(row)) if size == "crop" else WHOLE
        content = await run_in_threadpool(
            review.originals.jpeg, row, thumbnail=size != "full", crop=crop
        )
        return Response(content, media_type="image/jpeg")

    @app.get("/api/stale")
    async def stale() -> Response:
        return _json(review.frames.stale)

    @app.get("/api/audit")
    async def audit() -> Response:
        drawn = review.audit()
        result = drawn.result(review.file.labels) if drawn else None
        waiting = review.count(Filter(status="audit"))
        return _json(
            {"result": msgspec.to_builtins(result), "waiting": waiting, "events": DEFAULT_EVENTS}
        )


def _add_writing(app: FastAPI, review: Review) -> None:
    @app.post("/api/labels")
    async def label(request: Request) -> Response:
        asked = await read_body(request, _Labelling)
        review.label(asked.answers, by_frame=asked.by_frame)
        return _json({"decision": review.file.latest_number})

    @app.post("/api/rename")
    async def rename(request: Request) -> Response:
        asked = await read_body(request, _Renaming)
        frames = review.rename(asked.old, asked.new)
        return _json({"decision": review.file.latest_number, "frames": frames})

    @app.post("/api/undo")
    async def undo(request: Request) -> Response:
        asked = await read_body(request, _Undoing)
        if asked.decision != review.file.latest_number:
            raise OodEdgeError(
                "Another tab has saved or undone labels since, so nothing was taken back. "
                "Undo once more to take back the latest, whichever tab saved them."
            )
        if not (undone := review.undo()):
            raise OodEdgeError("There is nothing to undo.")
        return _json({"frames": len(undone), "visits": review.first_visits(undone)})

    @app.post("/api/reload")
    async def reload() -> Response:
        review.reload()
        return _json({})

    @app.post("/api/audit")
    async def draw_audit(request: Request) -> Response:
        review.draw_audit((await read_body(request, _Drawing)).events)
        return _json({})

    @app.post("/api/export")
    async def export_file(request: Request) -> Response:
        asked = await read_body(request, _Exporting)
        return _json((await run_in_threadpool(export, review, asked.kind))._asdict())


def _json(value: Any, code: int = 200) -> Response:
    # As ASCII, which can also carry a file name that is not valid UTF-8.
    return Response(json.dumps(value), code, media_type="application/json")

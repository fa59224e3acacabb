"""The page's routes. They are on Starlette, since FastAPI is slow to import."""

import asyncio
import json
from importlib.resources import files
from typing import Annotated, Any, Literal

import msgspec
from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp

from ood_edge.calibrate.review.answers import Answer
from ood_edge.calibrate.review.audit import DEFAULT_EVENTS
from ood_edge.calibrate.review.guard import guard, read_body, read_query
from ood_edge.calibrate.review.page_exports import Kind, export
from ood_edge.calibrate.review.reviewing import Review
from ood_edge.calibrate.review.views import crop_of, describe, summary
from ood_edge.calibrate.review.visits import MAX_GROUP, Filter
from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.media.regions import WHOLE

_PICTURES_FIRST_S = 0.3
_CALLS_AT_ONCE = 20
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "txt": "text/plain"}


class _Asking(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    pass


class _Showing(_Asking):
    filter: Filter = Filter()
    seen: tuple[str, ...] = ()
    visits: Annotated[list[str], msgspec.Meta(max_length=MAX_GROUP)] | None = None
    """These very ones, in place of the next group."""


class _Viewing(_Asking):
    id: str
    size: Literal["full", "small", "crop"] = "full"


class _Labelling(_Asking):
    answers: Annotated[dict[str, Answer], msgspec.Meta(min_length=1)]
    by_frame: bool = False


class _Undoing(_Asking):
    decision: int | None
    """The one that the page takes for the latest."""


class _Renaming(_Asking):
    old: str
    new: str


class _Drawing(_Asking):
    events: int = DEFAULT_EVENTS


class _Exporting(_Asking):
    kind: Kind


def create_app(review: Review) -> ASGIApp:
    """All that changes `review` runs on the event loop's one thread, so it needs no lock."""
    routes = [*_reading(review), *_writing(review), _static()]
    return guard(Starlette(routes=routes, exception_handlers={OodEdgeError: _refuse}))


async def _refuse(_: Request, error: Exception) -> Response:
    return _json({"detail": str(error)}, 409)


def _static() -> Route:
    folder = files(__package__) / "page"
    page = {
        f"{within}{file.name}": file.read_bytes()
        for within in ("", "parts/", "vendor/")
        for file in (folder / within).iterdir()
        if file.is_file()
    }

    async def static(request: Request) -> Response:
        if (name := request.path_params["name"] or "index.html") not in page:
            return _json({"detail": "There is no such page."}, 404)
        return Response(page[name], media_type=_TYPES.get(name.rpartition(".")[2]))

    return Route("/{name:path}", static)


def _reading(review: Review) -> list[Route]:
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

    async def picture(request: Request) -> Response:
        asked = read_query(request, _Viewing)
        if (row := review.frames.row(review.frames.number(asked.id))) is None:
            raise OodEdgeError("Its row is no longer in the results.")
        crop = crop_of(row, review.frames.model_of(row)) if asked.size == "crop" else WHOLE
        content = await run_in_threadpool(
            review.originals.jpeg, row, thumbnail=asked.size != "full", crop=crop
        )
        return Response(content, media_type="image/jpeg")

    async def stale(_: Request) -> Response:
        return _json(review.frames.stale)

    async def audit(_: Request) -> Response:
        drawn = review.audit()
        result = drawn.result(review.file.labels) if drawn else None
        waiting = review.count(Filter(status="audit"))
        return _json(
            {"result": msgspec.to_builtins(result), "waiting": waiting, "events": DEFAULT_EVENTS}
        )

    return [
        Route("/api/group", group, methods=["POST"]),
        Route("/api/picture", picture),
        Route("/api/stale", stale),
        Route("/api/audit", audit),
    ]


def _writing(review: Review) -> list[Route]:
    async def label(request: Request) -> Response:
        asked = await read_body(request, _Labelling)
        review.label(asked.answers, by_frame=asked.by_frame)
        return _json({"decision": review.file.latest_number})

    async def rename(request: Request) -> Response:
        asked = await read_body(request, _Renaming)
        frames = review.rename(asked.old, asked.new)
        return _json({"decision": review.file.latest_number, "frames": frames})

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

    async def reload(_: Request) -> Response:
        review.reload()
        return _json({})

    async def draw_audit(request: Request) -> Response:
        review.draw_audit((await read_body(request, _Drawing)).events)
        return _json({})

    async def export_file(request: Request) -> Response:
        asked = await read_body(request, _Exporting)
        return _json((await run_in_threadpool(export, review, asked.kind))._asdict())

    return [
        Route("/api/labels", label, methods=["POST"]),
        Route("/api/rename", rename, methods=["POST"]),
        Route("/api/undo", undo, methods=["POST"]),
        Route("/api/reload", reload, methods=["POST"]),
        Route("/api/audit", draw_audit, methods=["POST"]),
        Route("/api/export", export_file, methods=["POST"]),
    ]


def _json(value: Any, code: int = 200) -> Response:
    # As ASCII, which can also carry a file name that is not valid UTF-8.
    return Response(json.dumps(value), code, media_type="application/json")

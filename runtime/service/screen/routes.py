"""The page, its state and its pictures."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from fastapi import APIRouter, Depends, HTTPException, Request, Response

from ood_edge.runtime.run.loop import Run
from ood_edge.runtime.service.access import authorise, require_known_query
from ood_edge.runtime.service.screen.board import Board

_FILES = {"screen.css": "text/css", "screen.js": "text/javascript"}
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def screen_routes(run: Run, board: Board, token: str | None) -> APIRouter:
    async def admit(request: Request) -> None:
        authorise(request, token, is_for_a_browser=True)
        require_known_query(request)

    routes = APIRouter(dependencies=[Depends(admit)])
    folder = Path(__file__).parent
    files = {name: (folder / name).read_bytes() for name in ("index.html", *_FILES)}
    painter = ThreadPoolExecutor(1)  # However many screens there are, they take one core at most.

    @routes.get("/")
    async def page() -> Response:
        return Response(files["index.html"], 200, _HEADERS, "text/html")

    @routes.get("/screen/state")
    async def state() -> Response:
        return Response(json.dumps(board.state(run)), 200, _HEADERS, "application/json")

    @routes.get("/screen/pictures/{identifier}")
    async def picture(identifier: str) -> Response:
        jpeg = await asyncio.wrap_future(painter.submit(board.picture, identifier))
        if jpeg is None:
            raise HTTPException(404, "That part is no longer on the screen, or has no picture.")
        return Response(jpeg, 200, _HEADERS, "image/jpeg")

    @routes.get("/screen/{name}")
    async def file(name: str) -> Response:
        if name not in _FILES:
            raise HTTPException(404)
        return Response(files[name], 200, _HEADERS, _FILES[name])

    return routes

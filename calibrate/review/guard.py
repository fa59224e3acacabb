"""What keeps other web sites out of the page, and requests within bounds."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from fastapi import Request, Response
from fastapi.responses import JSONResponse

from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.journal import UNREADABLE, parse_line

MAX_BODY_BYTES = 16 * 2**20

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "connect-src 'self'; img-src blob: data:; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}

T = TypeVar("T")


async def guard(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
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
    response = await answer(request) if allowed else JSONResponse(refusal, 403)
    response.headers.update(_HEADERS)
    return response


async def read_body(request: Request, kind: type[T]) -> T:
    length = request.headers.get("content-length", "")
    if not length.isdecimal() or int(length) > MAX_BODY_BYTES:
        raise OodEdgeError(f"Send JSON with a Content-Length, of up to {MAX_BODY_BYTES} bytes.")
    try:
        return parse_line(await request.body(), kind)
    except UNREADABLE as error:
        raise OodEdgeError(f"The request makes no sense: {error}.") from error

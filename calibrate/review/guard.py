"""What keeps other web sites out of the page, and requests within bounds."""

from typing import TypeVar

import msgspec
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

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
_REFUSAL = {"detail": "Only the review page, opened at 127.0.0.1, may ask."}

T = TypeVar("T")


def guard(app: ASGIApp) -> ASGIApp:
    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        is_allowed = scope["type"] == "lifespan" or _is_from_the_page(scope)
        answer = app if is_allowed else JSONResponse(_REFUSAL, 403)
        await answer(scope, receive, send_with_headers)

    return guarded


def _is_from_the_page(scope: Scope) -> bool:
    headers = Headers(scope=scope)
    host = headers.get("host", "")
    return (
        # Another name is a site that points its DNS here. Any port will do, for SSH tunnels.
        host.partition(":")[0] in ("127.0.0.1", "localhost")
        and headers.get("origin", f"http://{host}") == f"http://{host}"
        # No other site's image, form or script can add a header without the server's consent.
        and ("x-review" in headers or not scope["path"].startswith("/api/"))
    )


def read_query(request: Request, kind: type[T]) -> T:
    try:
        return msgspec.convert(dict(request.query_params), kind)
    except msgspec.ValidationError as error:
        raise OodEdgeError(f"The request makes no sense: {error}.") from error


async def read_body(request: Request, kind: type[T]) -> T:
    length = request.headers.get("content-length", "")
    if not length.isdecimal() or int(length) > MAX_BODY_BYTES:
        raise OodEdgeError(f"Send JSON with a Content-Length, of up to {MAX_BODY_BYTES} bytes.")
    try:
        return parse_line(await request.body(), kind)
    except UNREADABLE as error:
        raise OodEdgeError(f"The request makes no sense: {error}.") from error

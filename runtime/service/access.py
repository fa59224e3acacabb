"""Who may ask, and what."""

import base64
import secrets
from contextlib import suppress

from fastapi import HTTPException, Request

_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")


def authorise(request: Request, token: str | None, *, is_for_a_browser: bool = False) -> None:
    """A browser sends the token as a password. It does so unasked, so that is only for looking."""
    if token is None:
        # A web page can reach loopback too: under its own name, or with an Origin.
        if request.url.hostname not in _LOOPBACK_NAMES or "origin" in request.headers:
            raise HTTPException(403, "With no token, only programs on this machine may ask.")
        return
    scheme, _, text = request.headers.get("authorization", "").partition(" ")
    given = text.encode("latin-1") if scheme.lower() == "bearer" else b""
    if is_for_a_browser and scheme.lower() == "basic":
        with suppress(ValueError):
            given = base64.b64decode(text).partition(b":")[2]
    if secrets.compare_digest(given, token.encode()):
        return
    if is_for_a_browser:
        challenge = {"WWW-Authenticate": 'Basic realm="ood-edge", charset="UTF-8"'}
        raise HTTPException(401, "Log in with any name, and the token as the password.", challenge)
    challenge = {"WWW-Authenticate": "Bearer"}
    raise HTTPException(401, "Send the header `Authorization: Bearer TOKEN`.", challenge)


def require_known_query(request: Request, *known: str) -> None:
    """A caller must not believe that a parameter took effect when it did not."""
    for name in request.query_params:
        if name not in known:
            takes = ", ".join(known) or "none"
            raise HTTPException(400, f"Unknown query parameter {name!r}. This route takes {takes}.")
        if len(request.query_params.getlist(name)) > 1:
            raise HTTPException(400, f"{name} is given more than once. Give it once.")

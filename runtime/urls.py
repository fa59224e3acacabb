"""URLs with passwords in them: one form to connect with, and one to show."""

import os
import re
from dataclasses import dataclass, field
from urllib.parse import quote, unquote

from ood_edge.runtime.errors import OodEdgeError

# Up to the last @, since people leave @, / and # unescaped. A path may have folded the slashes.
_LOGIN = re.compile(r"\b((?:rtsps?|mqtts?|https?|ray):/+[^:/\s]*):(\S*)@", re.IGNORECASE)
# Some cameras take it in the query or the path instead.
_PARAMETER = re.compile(
    r"(?<=[?&;/_])((?:pass(?:word|wd)?|pwd|loginpas|token|secret|(?:api_?)?key|auth)=)"
    r".*?(?=[&;\s]|_channel=|$)",
    re.IGNORECASE,
)
_LOGIN_ALONE = re.compile(r"(?<!\S)([\w.-]{2,}):(?![/\\])\S+@(?=[\w.-]+[:/])")
"""A URL whose scheme was forgotten."""
VARIABLE = re.compile(r"\$\{(\w+)\}")


def hide_passwords(text: str) -> str:
    """Any message, with the passwords of its URLs taken out."""
    text = _LOGIN_ALONE.sub(r"\1@", text)
    if ":/" not in text:
        return text
    return _PARAMETER.sub(r"\1", _LOGIN.sub(r"\1@", text))


def is_url(text: str) -> bool:
    return re.match(r"[a-z][a-z\d+]+://", text, re.IGNORECASE) is not None


def host_and_port(address: str) -> tuple[str, int]:
    """From `[HOST:]PORT`, where no host means loopback."""
    found = re.fullmatch(r"(?:(?:\[(.+)\]|([^:]+)):)?([0-9]{1,5})", address)
    if found is None or int(found[3]) > 65_535:
        raise OodEdgeError(f"{address} is not [HOST:]PORT. Write 5020, or 192.0.2.5:502.")
    return found[1] or found[2] or "127.0.0.1", int(found[3])


@dataclass(frozen=True)
class Url:
    shown: str
    secret: str = field(repr=False)

    @classmethod
    def parse(cls, typed: str, schemes: tuple[str, ...]) -> "Url":
        """`${NAME}` stands for that environment variable, whose value is never shown."""
        scheme, _, rest = typed.partition("://")
        typed = f"{scheme.lower()}://{rest.replace(' ', '%20')}"
        if scheme.lower() not in schemes or not rest or re.search(r"\s", typed):
            starts = " or ".join(f"{name}://" for name in schemes)
            raise OodEdgeError(f"A URL here must be one line that starts with {starts}.")
        shown = hide_passwords(typed)

        def look_up(found: re.Match[str]) -> str:
            if found[1] not in os.environ:
                raise OodEdgeError(
                    f"The URL {shown} uses the variable {found[1]}, which is not set. Set it."
                )
            is_escaped = found.start() < typed.rfind("@") or "?" in typed[: found.start()]
            return quote(os.environ[found[1]], safe="") if is_escaped else os.environ[found[1]]

        def escape(found: re.Match[str]) -> str:
            return f"{found[1]}:{quote(unquote(found[2]), safe='')}@"

        return cls(shown, _LOGIN.sub(escape, VARIABLE.sub(look_up, typed), count=1))

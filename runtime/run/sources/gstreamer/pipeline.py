"""A `gst:` source's text, in one form to play and one to show."""

import os
import re
from dataclasses import dataclass, field
from urllib.parse import quote

from ood_edge.runtime.errors import OodEdgeError
from ood_edge.runtime.media.files import PIPELINE_PREFIX
from ood_edge.runtime.urls import VARIABLE, hide_passwords

_PASSWORD = re.compile(r"""\b((?:[\w-]*-pw|passw(?:or)?d|passphrase) ?= ?)("[^"]*"|'[^']*'|\S+)""")
"""As a property of an element."""


@dataclass(frozen=True)
class Pipeline:
    shown: str
    secret: str = field(repr=False)
    values: tuple[str, ...] = field(repr=False)
    """Its passwords and variables' values, in each form that GStreamer might quote."""

    @classmethod
    def parse(cls, typed: str) -> "Pipeline":
        """`${NAME}` stands for that environment variable, whose value stays one piece of text."""
        text = " ".join(typed.removeprefix(PIPELINE_PREFIX).split())
        # Word by word, since a URL's password runs up to the last @.
        words = _PASSWORD.sub(r"\1", text).split()
        shown = PIPELINE_PREFIX + " ".join(map(hide_passwords, words))
        values = [found[2].strip("\"'") for found in _PASSWORD.finditer(text)]

        def look_up(found: re.Match[str]) -> str:
            if found[1] not in os.environ:
                raise OodEdgeError(
                    f"{shown} uses the variable {found[1]}, which is not set. Set it."
                )
            value = os.environ[found[1]]
            values.extend((value, quote(value, safe="")))
            before, after = text[: found.start()], text[found.end() :]
            if re.search(r"://[^\s/]*$", before) and re.match(r"[^\s/]*@", after):  # In a login.
                return quote(value, safe="")
            return re.sub(r"(\W)", r"\\\1", value)

        return cls(shown, VARIABLE.sub(look_up, text), tuple(filter(None, values)))

    def without_secrets(self, message: str) -> str:
        for value in sorted(self.values, key=len, reverse=True):
            message = message.replace(value, "...")
        return hide_passwords(message)

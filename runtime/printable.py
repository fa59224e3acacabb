"""Text that cannot drive a terminal. A file, class or camera may have any character in its name."""

import re
from typing import Any

import msgspec

# C0 but for the newline, DEL and C1, the marks that reorder text, and Unicode's line separators.
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]")
_UNINDENTED_LINE = re.compile(r"\n(?!  )")


def printable_lines(text: str) -> str:
    """Controls but the newline become JSON's escapes, so JSON still parses to the same values."""
    return _CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def printable(text: str) -> str:
    """As one line."""
    return printable_lines(text).replace("\n", "\\n")


def printable_message(text: str) -> str:
    """As one line, and the indented list that may follow it. No other line can be forged."""
    return _UNINDENTED_LINE.sub(r"\\n", printable_lines(text))


def printable_copy(value: Any) -> Any:
    """A document with each text in it as one line, so that its names can go into any sentence."""
    if isinstance(value, str):
        return printable(value)
    if isinstance(value, msgspec.Struct):
        return msgspec.structs.replace(value, **printable_copy(msgspec.structs.asdict(value)))
    if isinstance(value, dict):
        return {printable_copy(key): printable_copy(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(printable_copy, value))
    return value

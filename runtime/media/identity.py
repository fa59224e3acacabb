"""Ids."""

import hashlib
import os


def image_id(source: str | None, content: bytes) -> str:
    """From the path as typed and the content, since a reformatted card reuses its names."""
    digest = hashlib.sha256(os.fsencode(os.path.normpath(source)) if source else b"")
    digest.update(b"\0")
    digest.update(content)
    return digest.hexdigest()[:32]

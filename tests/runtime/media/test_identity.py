import struct
import zlib

import pytest

from ood_edge.runtime.media.identity import hash_pieces, picture_hash


def chunk(kind, content):
    return (
        struct.pack(">I", len(content))
        + kind
        + content
        + zlib.crc32(kind + content).to_bytes(4, "big")
    )


@pytest.mark.parametrize(
    ("file", "picture"),
    [
        (
            b"\xff\xd8\xff\xfe\0\4hi\xff\xdb\0\3q\xff\xda\0\2data\xff\xd9trailer",
            b"\xff\xdb\0\3q\xff\xda\0\2data",
        ),
        (
            b"\x89PNG\r\n\x1a\n"
            + chunk(b"IHDR", b"head")
            + chunk(b"tEXt", b"note")
            + chunk(b"IDAT", b"data"),
            b"headdata",
        ),
        (b"RIFF\0\0\0\0WEBPEXIF\1\0\0\0e\0VP8 \4\0\0\0data", b"data"),
        (b"BM and all the rest", b"BM and all the rest"),
    ],
    ids=["JPEG", "PNG", "WebP", "BMP"],
)
def test_what_goes_into_a_stored_hash_never_changes(file, picture):
    assert picture_hash(file) == hash_pieces([picture])
    assert hash_pieces([]) == "99aa06d3014798d86001c324468d497f"  # XXH3-128's published value.

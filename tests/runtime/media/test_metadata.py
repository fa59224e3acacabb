import json
import shutil
import struct
import subprocess
import zlib
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageFile
from PIL.ExifTags import Base

from ood_edge.runtime.media.images import Preprocessing, decode, read_metadata
from tests.support import encode, exif

PICTURE = Image.new("RGB", (16, 16), "green")
TAKEN = datetime(2019, 3, 9, 17, 4, 58)
STAMP = "2019:03:09 17:04:58"
SERIAL = "HC600XY1234567"

needs_exiftool = pytest.mark.skipif(not shutil.which("exiftool"), reason="needs exiftool")


def exiftool(*arguments):
    return subprocess.run(["exiftool", "-q", *arguments], capture_output=True, check=True).stdout


def tagged(main=(), details=()):
    tags = Image.Exif()
    tags.update({Base.ResolutionUnit: 2, **dict(main)})
    tags[ExifTags.IFD.Exif] = dict(details)
    return encode(PICTURE, "JPEG", exif=tags)


def note(parts):
    content = bytearray(200)
    for start, part in parts.items():
        content[start : start + len(part)] = part
    return bytes(content)


WIDE_SERIAL = SERIAL.encode("utf-16-le")
NOTES = {
    "HyperFire": note(
        {0: b"\x01\xf1\x03", 22: struct.pack("<6H", 58, 4, 17, 3, 9, 2019), 42: WIDE_SERIAL}
    ),
    "HyperFire, swapped": note(
        {0: b"\x01\xf1\x03", 22: struct.pack(">6H", 58, 4, 17, 3, 9, 2019), 42: WIDE_SERIAL}
    ),
    "UltraFire": note(
        {0: b"RECONYXUF", 59: struct.pack("<5BH", 58, 4, 17, 9, 3, 2019), 75: SERIAL.encode()}
    ),
    "HyperFire 2": note(
        {0: b"RECONYXH2", 62: struct.pack("<7H", 58, 4, 17, 3, 9, 2019, 7), 126: WIDE_SERIAL}
    ),
    "HyperFire 2, day first": note(
        {0: b"RECONYXH2", 62: struct.pack("<7H", 58, 4, 17, 9, 3, 2019, 7), 126: WIDE_SERIAL}
    ),
}


@pytest.mark.parametrize("model", NOTES)
def test_a_reconyx_note_gives_the_time_and_serial(model):
    metadata = read_metadata(tagged(details={Base.MakerNote: NOTES[model]}))
    assert (metadata.captured_at, metadata.camera) == (TAKEN, SERIAL)


def test_a_rapidfire_comment_gives_the_time_and_serial():
    comment = f"Trg: M 1/3\rDat: 2019-03-09 5:04:58 PM\rSN:  {SERIAL}\rVer: 3\r"
    metadata = read_metadata(encode(PICTURE, "JPEG", comment=comment))
    assert (metadata.captured_at, metadata.camera) == (TAKEN, SERIAL)


@given(st.sampled_from([b"\x01\xf1", b"RECONYXUF\0", b"RECONYXH2\0"]), st.binary(max_size=200))
def test_a_broken_note_does_not_spoil_the_picture(start, rest):
    assert decode(tagged(details={Base.MakerNote: start + rest}), Preprocessing(8)).size_wh == (
        16,
        16,
    )


@pytest.mark.parametrize(
    ("stamp", "expected"),
    [
        (STAMP, TAKEN),
        (STAMP.encode() + b"\0", TAKEN),
        ("2019/03/09 17:04:58", TAKEN),
        ("2019-03-09T17:04:58.25+02:00", TAKEN),
        ("2019:03:09:17:04:58", TAKEN),
        ("2019: 3: 9 17: 4:58", TAKEN),
        ("2019:3:9 5:04:58 pm", TAKEN),
        ("Sat Mar  9 17:04:58 2019", TAKEN),
        ("2019:03:09 17:04", TAKEN.replace(second=0)),
        ("2019:03:09 12:04:58 AM", TAKEN.replace(hour=0)),
        ("20190309 170458", TAKEN),
        ("2019:03:09", None),
        ("2019:11:12", None),
        ("2019/11/12", None),
        ("0000:00:00 00:00:00", None),
        ("    :  :     :  :  ", None),
    ],
)
def test_spellings_of_the_time(stamp, expected):
    assert read_metadata(tagged(details={Base.DateTimeOriginal: stamp})).captured_at == expected


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({}, TAKEN),
        ({Base.Model: "Trail", Base.Software: "V1.07"}, TAKEN),
        ({Base.Model: "Trail", Base.Software: "GIMP 2.10"}, None),
        ({Base.Software: "Any editor"}, None),
    ],
)
def test_the_time_of_the_last_change_counts_unless_an_editor_wrote_it(tags, expected):
    assert read_metadata(tagged({Base.DateTime: STAMP, **tags})).captured_at == expected


@needs_exiftool
@pytest.mark.parametrize(
    ("suffix", "edits"),
    [
        (".jpg", [f"-EXIF:CreateDate={STAMP}"]),
        (".jpg", [f"-IFD0:DateTimeOriginal={STAMP}"]),
        (".jpg", [f"-XMP:DateTimeOriginal={STAMP}-05:00"]),
        (".jpg", ["-IPTC:DateCreated=2019:03:09", "-IPTC:TimeCreated=17:04:58+01:00"]),
        (".png", [f"-PNG:CreationTime={STAMP}"]),
        (".png", ["-PNG:CreationTime#=Sat, 09 Mar 2019 17:04:58 +0100"]),
        (".png", [f"-XMP:CreateDate={STAMP}"]),
        (".png", [f"-EXIF:DateTimeOriginal={STAMP}"]),
        (".tif", [f"-XMP:DateCreated={STAMP}"]),
        (".tif", [f"-EXIF:DateTimeOriginal={STAMP}"]),
        (".webp", [f"-XMP:DateTimeOriginal={STAMP}"]),
        (".gif", [f"-XMP:DateTimeOriginal={STAMP}"]),
    ],
)
def test_a_time_that_exiftool_writes_is_read(tmp_path, suffix, edits):
    path = tmp_path / f"a{suffix}"
    PICTURE.save(path)
    exiftool(*edits, path)
    assert read_metadata(path.read_bytes()).captured_at == TAKEN
    assert decode(path.read_bytes(), Preprocessing(8)).metadata.captured_at == TAKEN


@needs_exiftool
@pytest.mark.parametrize(
    "edit",
    [
        "-AllDates+=1",
        "-EXIF:DateTimeOriginal=2019:03:09 18:04:58",
        "-XMP:DateTimeOriginal=2019:03:09 18:04:58",
    ],
)
def test_a_corrected_clock_wins_over_the_note(tmp_path, edit):
    path = tmp_path / "a.jpg"
    path.write_bytes(tagged(details={Base.MakerNote: NOTES["HyperFire"]}))
    exiftool(edit, path)
    assert read_metadata(path.read_bytes()).captured_at == TAKEN.replace(hour=18)


def test_png_metadata_behind_the_pixels_is_read_without_decoding_them(monkeypatch):
    data, tags = encode(PICTURE), b"eXIf" + exif(6, STAMP).tobytes()[6:]
    chunk = struct.pack(">I", len(tags) - 4) + tags + struct.pack(">I", zlib.crc32(tags))
    monkeypatch.delattr(ImageFile.ImageFile, "load_prepare")
    metadata = read_metadata(data[:-12] + chunk + data[-12:])
    assert (metadata.orientation, metadata.captured_at) == (6, TAKEN)


@needs_exiftool
@pytest.mark.real_data
def test_real_photos_have_the_time_and_serial_that_exiftool_gives(real_data):
    folders = [real_data / "full-size", real_data / "formats"]
    listing = exiftool("-j", "-r", "-ext", "jpg", "-DateTimeOriginal", "-SerialNumber", *folders)
    for tags in json.loads(listing):
        with open(tags["SourceFile"], "rb") as file:
            metadata = read_metadata(file.read())
        stamp = metadata.captured_at and f"{metadata.captured_at:%Y:%m:%d %H:%M:%S}"
        assert stamp == tags.get("DateTimeOriginal"), tags
        assert metadata.camera.endswith(tags.get("SerialNumber", "")), tags

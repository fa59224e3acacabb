"""What an image file says about itself."""

import re
import struct
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from PIL import ExifTags, Image, IptcImagePlugin
from PIL.ExifTags import Base

_PART = r"(\d\d| ?\d(?!\d))"
"""Two digits are never split, or a date alone would pass for a date and a time."""
_STAMP = re.compile(
    rf"(\d{{4}})[-:/. ]?{_PART}[-:/. ]?{_PART}[T_:/\s]+"
    rf"{_PART}[-:.]?{_PART}(?:[-:.]?{_PART})?\s*([AP]M)?",
    re.IGNORECASE,
)
_EDITORS = re.compile("adobe|photo|gimp|paint|picasa|acdsee|view|darktable|digikam", re.IGNORECASE)
_OUTSIDE_EXIF = frozenset({"xmp", "photoshop", "comment", "Creation Time", "create-date"})
"""The keys of Pillow's `info` that can hold a time or a camera."""
_IPTC_DATES_AND_TIMES = (((2, 55), (2, 60)), ((2, 62), (2, 63)))
_HYPERFIRE = b"\x01\xf1"
_HYPERFIRE_2 = b"RECONYXH2\0"
_ULTRAFIRE = b"RECONYXUF\0"
# A camera's broken tags do not spoil its picture.
_BROKEN_TAGS = (ValueError, OSError, TypeError, SyntaxError, IndexError, struct.error)


@dataclass(frozen=True)
class Metadata:
    orientation: int = 1
    """EXIF's, from 1 to 8."""
    captured_at: datetime | None = None
    """The camera's own clock, with no time zone."""
    camera: str = ""
    """Make, model and serial number, as far as the file gives them."""


def metadata_of(image: Image.Image) -> Metadata:
    exif = Image.Image.getexif(image)  # A PNG's own method would decode its pixels.
    if not exif and _OUTSIDE_EXIF.isdisjoint(image.info):
        return Metadata()
    xmp = image.info.get("xmp")
    details: Mapping[int, Any] = {}
    with suppress(*_BROKEN_TAGS):
        details = exif.get_ifd(ExifTags.IFD.Exif)
    note = details.get(Base.MakerNote)
    note = note if isinstance(note, bytes) else b""
    serial = (
        details.get(Base.BodySerialNumber)
        or exif.get(Base.CameraSerialNumber)
        or _reconyx_serial(note)
        or _comment(image, "SN")
        or xmp_property(xmp, "aux:SerialNumber")
        or xmp_property(xmp, "exifEX:BodySerialNumber")
    )
    names = (exif.get(Base.Make), exif.get(Base.Model), serial)
    camera = " ".join(_text(name).strip("\0 ") for name in names if name)
    captured_at = next(times_in(_stamps(image, exif, details, note)), None)
    orientation = exif.get(Base.Orientation, 1)
    return Metadata(orientation if orientation in range(1, 9) else 1, captured_at, camera)


def _stamps(
    image: Image.Image, exif: Image.Exif, details: Mapping[int, Any], note: bytes
) -> Iterator[object]:
    """Best first. The standard tags lead, since they are where a wrong clock is corrected."""
    xmp = image.info.get("xmp")
    yield details.get(Base.DateTimeOriginal)
    yield exif.get(Base.DateTimeOriginal)
    yield xmp_property(xmp, "exif:DateTimeOriginal")
    yield details.get(Base.DateTimeDigitized)
    yield exif.get(Base.DateTimeDigitized)
    for name in ("photoshop:DateCreated", "xmp:CreateDate", "xap:CreateDate"):
        yield xmp_property(xmp, name)
    yield xmp_property(xmp, "exif:DateTimeDigitized")
    with suppress(*_BROKEN_TAGS):
        iptc = IptcImagePlugin.getiptcinfo(image) or {}  # type: ignore[arg-type]
        for date, time in _IPTC_DATES_AND_TIMES:
            if date in iptc and time in iptc:
                yield f"{_text(iptc[date])} {_text(iptc[time])}"
    yield image.info.get("Creation Time")
    yield image.info.get("create-date")
    with suppress(*_BROKEN_TAGS):
        yield _reconyx_time(note)
    yield _comment(image, "Dat")
    # Some cameras write no other time than this one, but an editor puts its own here.
    software = _text(exif.get(Base.Software))
    names_a_camera = Base.Make in exif or Base.Model in exif
    if not software or (names_a_camera and not _EDITORS.search(software)):
        yield exif.get(Base.DateTime)


def _text(value: object) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value or "")


def times_in(stamps: Iterable[object]) -> Iterator[datetime]:
    """Of those stamps that hold both a date and a time of day."""
    for stamp in stamps:
        if stamp and (time := _parse_time(stamp)):
            yield time


def _parse_time(stamp: object) -> datetime | None:
    """The time on the clock, in any usual spelling. A zone or a fraction of a second is dropped."""
    text = _text(stamp).strip("\0 ")
    try:
        if found := _STAMP.match(text):
            year, month, day, hour, minute, second = (int(part or 0) for part in found.groups()[:6])
            if half := found[7]:
                hour = hour % 12 + (12 if half.upper() == "PM" else 0)
            return datetime(year, month, day, hour, minute, second)
        from email.utils import parsedate_to_datetime  # Slow to import, and seldom needed.

        return parsedate_to_datetime(text).replace(tzinfo=None)
    except (ValueError, OverflowError):
        return None


def xmp_property(packet: bytes | str | None, name: str) -> str:
    """A simple property, which is written either as an attribute or as an element."""
    if not packet:
        return ""
    found = re.search(rf"""[<\s]{name}(?:\s*=\s*["']|(?:\s[^<>]*)?>)([^<"']+)""", _text(packet))
    return found[1].strip() if found else ""


def _comment(image: Image.Image, name: str) -> str:
    """A line of the JPEG comment that Reconyx's RapidFire cameras write."""
    found = re.search(rf"[\r\n]{name}: *([^\r\n]+)", _text(image.info.get("comment")))
    return found[1] if found else ""


# The layouts of the maker notes are those of https://exiftool.org/TagNames/Reconyx.html.
def _reconyx_time(note: bytes) -> datetime | None:
    if note.startswith(_HYPERFIRE):
        # Some firmware swaps the bytes. The years 1792 to 2047 have a high byte of 7.
        order = "<" if note[0x21] == 7 else ">"
        second, minute, hour, month, day, year = struct.unpack_from(f"{order}6H", note, 0x16)
    elif note.startswith(_ULTRAFIRE):
        second, minute, hour, day, month, year = struct.unpack_from("<5BH", note, 0x3B)
    elif note.startswith(_HYPERFIRE_2):
        second, minute, hour, month, day, year, weekday = struct.unpack_from("<7H", note, 0x3E)
        # The camera puts the month first, with a weekday that agrees; exiftool 12 puts the day.
        if month > 12 or (day <= 12 and datetime(year, month, day).isoweekday() % 7 != weekday - 1):
            month, day = day, month
    else:
        return None
    return datetime(year, month, day, hour, minute, second)


def _reconyx_serial(note: bytes) -> str:
    if note.startswith(_HYPERFIRE):
        serial = note[0x2A:0x48].decode("utf-16-le", "ignore")
    elif note.startswith(_HYPERFIRE_2):
        serial = note[0x7E:0x9C].decode("utf-16-le", "ignore")
    elif note.startswith(_ULTRAFIRE):
        serial = note[0x4B:0x5A].decode("latin-1")
    else:
        return ""
    return serial.partition("\0")[0]

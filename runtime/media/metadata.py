"""What an image file says about itself."""

from dataclasses import dataclass
from datetime import datetime

from PIL import ExifTags, Image


@dataclass(frozen=True)
class Metadata:
    orientation: int = 1
    """EXIF's, from 1 to 8."""
    captured_at: datetime | None = None
    """The camera's own clock, with no time zone."""
    camera: str = ""
    """Make, model and serial number, as far as the file gives them."""


def metadata_of(image: Image.Image) -> Metadata:
    exif = image.getexif()
    try:
        details = exif.get_ifd(ExifTags.IFD.Exif)
    except (ValueError, OSError, TypeError):  # A camera's broken tags do not spoil its picture.
        details = {}
    camera = " ".join(
        str(value).strip("\0 ")
        for value in (
            exif.get(ExifTags.Base.Make),
            exif.get(ExifTags.Base.Model),
            details.get(ExifTags.Base.BodySerialNumber),
        )
        if value
    )
    # The plain DateTime tag is left alone: editors overwrite it with the time of the edit.
    stamp = str(details.get(ExifTags.Base.DateTimeOriginal))
    try:
        captured_at = datetime.fromisoformat(stamp[:19].replace(":", "-", 2))
    except ValueError:
        captured_at = None
    orientation = exif.get(ExifTags.Base.Orientation, 1)
    return Metadata(orientation if orientation in range(1, 9) else 1, captured_at, camera)

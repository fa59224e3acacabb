"""Video files, through PyAV; and the decoding that streams share."""

from ood_edge.runtime.media.files import is_video
from ood_edge.runtime.media.video.container import require_video, video_hash
from ood_edge.runtime.media.video.frames import MEDIA_SUFFIXES, frames_of, read_frames

__all__ = ["MEDIA_SUFFIXES", "frames_of", "is_video", "read_frames", "require_video", "video_hash"]

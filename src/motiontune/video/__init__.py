"""The one video reader and writer. Every command sees what a player shows."""

from motiontune.video.files import find_videos
from motiontune.video.read import Video, read_frames, read_image, read_video
from motiontune.video.scan import Scan, scan_video
from motiontune.video.write import write_video

__all__ = [
    "Scan",
    "Video",
    "find_videos",
    "read_frames",
    "read_image",
    "read_video",
    "scan_video",
    "write_video",
]

"""Recordings and live sources in, video out. Nothing outside this package needs PyAV."""

from vqla.video.decoding import Damage
from vqla.video.folder import FolderReader
from vqla.video.live import LiveSource
from vqla.video.reader import VideoReader
from vqla.video.sources import open_source

__all__ = ["Damage", "FolderReader", "LiveSource", "VideoReader", "open_source"]

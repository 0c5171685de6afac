"""Recordings and live sources in, video out. Nothing outside this package needs PyAV."""

from vqla.video.decoding import Damage
from vqla.video.live.source import LiveSource
from vqla.video.recorded.folder import FolderReader
from vqla.video.recorded.reader import VideoReader
from vqla.video.sources import open_source

__all__ = ["Damage", "FolderReader", "LiveSource", "VideoReader", "open_source"]

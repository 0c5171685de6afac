"""Recordings and live sources in, video out. Nothing outside this package needs PyAV."""

from vqla.video.decoding import Damage
from vqla.video.reader import VideoReader

__all__ = ["Damage", "VideoReader"]

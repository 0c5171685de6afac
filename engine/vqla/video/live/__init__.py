"""Cameras, network streams and pipes."""

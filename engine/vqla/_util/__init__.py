"""Files, text and threads. Knows nothing of images."""

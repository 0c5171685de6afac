"""What lasts from frame to frame. Needs no PyAV."""

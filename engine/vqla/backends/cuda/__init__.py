"""The frame step on an NVIDIA GPU, which every GPU back end shares."""

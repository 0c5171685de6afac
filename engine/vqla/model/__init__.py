"""A model file, its questions and its results. Knows no runtime."""

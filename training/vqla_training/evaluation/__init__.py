"""Scores, and running a model to get them."""

"""Data sets, models, training and scoring."""

"""Boxes, frames, image files, borders and preprocessing. Knows no model."""

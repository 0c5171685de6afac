"""A reader for each format that labelled frames come in."""

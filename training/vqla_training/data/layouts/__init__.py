"""A reader for each layout that labelled frames come in."""

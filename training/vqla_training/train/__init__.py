"""A training run: settings, the loop, validation, and what is fitted afterwards."""

"""A pool over a range of time."""

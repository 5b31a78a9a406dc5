"""Captures: their file, and reading them as a source of series."""

"""Carries a candidate config back into the text and the files that it came from."""

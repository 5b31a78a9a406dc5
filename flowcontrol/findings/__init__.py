"""Diagnoses: why a pool refuses or delays requests, and what to do about it."""

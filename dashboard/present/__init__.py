"""Assessments as page fragments, JSON and text."""

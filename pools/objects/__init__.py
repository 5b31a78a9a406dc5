"""Cluster objects trimmed to small records, one module for each kind. Upstream's spellings stop here.

These records live only in memory, so they may change freely. To add a fact about a pool, read it into a record
here, give it a field with a default in facts.py, and copy it across where that fact's record is built.
"""

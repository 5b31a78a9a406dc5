"""Trying a candidate config against the current one."""

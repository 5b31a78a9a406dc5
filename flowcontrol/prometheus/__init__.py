"""Prometheus: the signals that Poolwatch asks for, and the windows that hold the answers."""

"""Real servers on loopback, and the objects and series to put in them. Tests and benchmarks share this."""

"""A seeded simulation of the dispatch loop."""

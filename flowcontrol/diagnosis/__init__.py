"""A pool's status at one time, the rules that judge it, and the life of their findings."""

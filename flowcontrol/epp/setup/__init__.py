"""How a pool is set up: its EPP build, the config in force, and its bands."""

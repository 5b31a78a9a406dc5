"""Where facts and series come from: a cluster with its Prometheus, or a capture."""

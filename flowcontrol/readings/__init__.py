"""From a window of series to one pool's figures."""

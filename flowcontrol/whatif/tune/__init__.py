"""A whole flow-control set-up for a pool: its limit, ceilings and queues, and how to apply them."""

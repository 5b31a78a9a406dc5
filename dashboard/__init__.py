"""The Django project: wiring, pages, sockets, commands and access."""

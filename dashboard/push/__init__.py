"""Websockets: one render per view, delivered to every viewer."""

"""The present: collecting it, and pushing it to open pages."""

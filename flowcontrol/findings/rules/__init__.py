"""One small function per diagnosis, grouped by what it looks at."""

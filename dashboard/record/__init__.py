"""The database: its preparation, the recorder, and reading back."""

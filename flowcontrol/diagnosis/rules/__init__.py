"""The rules, grouped by what they look at. Every rule that a module here declares is run."""

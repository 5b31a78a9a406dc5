"""What the rules work out from a pool before they judge it."""

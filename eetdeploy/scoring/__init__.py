"""How good a tracker is, and what it saw."""

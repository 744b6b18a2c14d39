"""A model on a stream of events: where to look, and one row per window."""

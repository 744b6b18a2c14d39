"""A simulated eye, so that every stage runs without outside data."""

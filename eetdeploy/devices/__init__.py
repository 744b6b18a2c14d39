"""Builds projects, runs them on emulators and boards, and compares what they compute with the reference."""

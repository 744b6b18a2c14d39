"""Generators that turn a model into a project. No target knows a network by name."""

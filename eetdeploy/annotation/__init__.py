"""Proposes pupil centres, and lets a person review them."""

"""Collision probability of two objects."""

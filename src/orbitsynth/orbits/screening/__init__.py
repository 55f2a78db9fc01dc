"""Conjunction screening: the search for all close approaches among many objects."""

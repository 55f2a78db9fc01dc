"""Proposes classes for the parts of a model from their shape, size, position and colour."""

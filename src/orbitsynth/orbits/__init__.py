"""Orbital mechanics, attitude, reference frames and orbit file formats, as functions of arrays."""

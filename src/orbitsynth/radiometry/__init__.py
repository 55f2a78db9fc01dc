"""Spectra, colour, magnitudes and atmospheric extinction."""

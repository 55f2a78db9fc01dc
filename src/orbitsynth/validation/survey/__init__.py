"""Checks and the classical baseline of survey datasets."""

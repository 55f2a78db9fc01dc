"""Checks and classical baselines of light-curve datasets."""

"""Readers of users' paths, text, YAML, CSV and times."""

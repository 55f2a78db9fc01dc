"""Data checks and scores of components datasets."""

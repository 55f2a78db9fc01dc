"""Data checks and scores of debris datasets."""

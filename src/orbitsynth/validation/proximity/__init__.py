"""The data checks of proximity datasets."""

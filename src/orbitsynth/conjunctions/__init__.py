"""The commands `screen` and `pc`, which work on real catalogues, ephemerides and messages."""

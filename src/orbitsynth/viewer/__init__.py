"""The browser page of `orbitsynth view`, and the display of items in notebooks."""

"""Cameras, lights, the Earth and the stars as plain data, independent of any renderer."""

"""Spacecraft as data: meshes, materials and the procedural fleet."""

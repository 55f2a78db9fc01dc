"""A seeded, procedural fleet of satellites."""

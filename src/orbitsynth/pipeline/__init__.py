"""What all dataset kinds share: their registry, configuration, generation, reading and export."""

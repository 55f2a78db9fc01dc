"""The storage format: shards, versions, checksums and lazy reading."""

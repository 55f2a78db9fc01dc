"""Execution of recipes: in memory, or with caching, worker pools and shards."""

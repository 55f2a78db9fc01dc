"""Light curves of unresolved objects from ground telescopes, with their classes and rotations."""

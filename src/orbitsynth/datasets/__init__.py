"""The built-in dataset kinds: one package each, declared by its kind.py."""

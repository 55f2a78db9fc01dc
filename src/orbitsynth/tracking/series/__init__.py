"""Conjunction events, each as the series of messages that its operator receives."""

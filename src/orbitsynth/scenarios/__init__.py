"""Scenarios: who is where, what happens when, and the ground truth that follows."""

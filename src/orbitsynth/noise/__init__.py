"""Sensor models, their effects, and the errors of tracking sensors."""

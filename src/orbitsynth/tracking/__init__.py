"""Simulated space surveillance: populations, encounters, sensors, state estimation and labels."""

"""Rendering back ends, the denoiser, and labels from geometry."""

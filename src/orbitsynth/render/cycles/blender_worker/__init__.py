"""The program that runs in Blender's own Python environment.

It imports only the standard library, NumPy and `bpy`, and exchanges JSON and plain arrays.
"""

"""The Cycles back end: Blender's environment, its worker process, and the requests to it."""

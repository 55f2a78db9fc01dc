"""Telescope frames of star fields, with every sunlit object in them labelled."""

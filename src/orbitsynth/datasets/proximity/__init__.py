"""Close-range video with exact pose."""

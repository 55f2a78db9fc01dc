"""YOLOv7-R, the reference detector of spacecraft components."""

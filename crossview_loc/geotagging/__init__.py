"""Where on the ground a pixel is."""

"""Re-rankers register each proposed place, solve the aircraft's pose, and accept one or none."""

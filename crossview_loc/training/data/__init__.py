"""What an encoder learns from and is scored on: drone views, tiles, and their overlaps."""

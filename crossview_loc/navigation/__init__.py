"""From fixes on the map to the aircraft's position on Earth, with an honest error."""

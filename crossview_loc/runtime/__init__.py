"""The networks, and the engine that runs them."""

"""The papers' networks, in torch."""

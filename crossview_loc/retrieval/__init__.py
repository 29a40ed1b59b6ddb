"""Retrievers propose the places that a frame may show."""

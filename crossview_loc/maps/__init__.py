"""Raster sources, and the map pack made from them."""

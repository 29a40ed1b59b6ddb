"""Geodesy, the camera model and ground views."""

"""Exoplanet detection in image sequences."""

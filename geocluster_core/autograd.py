"""Distances that torch can differentiate."""

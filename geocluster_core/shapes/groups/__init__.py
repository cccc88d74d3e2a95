"""Shapes of one sort, held as arrays, and how each sort breaks into pieces."""

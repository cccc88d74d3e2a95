"""Edits as the models folder keeps them, and the index that they add up to."""

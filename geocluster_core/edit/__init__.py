"""Making one revision of an index from another, and reading its shapes back."""

"""Files of points or shapes in, and the same rows with their nearest shapes out: in this process, or on Ray."""

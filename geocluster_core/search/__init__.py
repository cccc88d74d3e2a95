"""The tree as plain arrays, the searches over it, and the CPU and CUDA drivers that run them."""

"""The GPU driver. Only `kernels` and `launch` know numba-cuda, and only `runtime` knows `torch.cuda`."""

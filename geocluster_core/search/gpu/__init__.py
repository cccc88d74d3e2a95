"""The GPU driver. Only `kernels` knows numba-cuda, and only `runtime` knows `torch.cuda`."""

"""Which device trains."""

import warnings
from collections.abc import Callable

import torch

from geocluster_core.build.training.optimiser import training_on
from geocluster_core.errors import DeviceError


def train_on[Trained](device: str, train: Callable[[], Trained]) -> Trained:
    """Run `train`. With "auto" it starts again on the CPU if the GPU is full, too old or otherwise unusable."""
    if device.startswith("cuda") or (device == "auto" and torch.version.cuda and torch.cuda.is_available()):
        try:
            with training_on("cuda" if device == "auto" else device):
                return train()
        # torch reports the faults of CUDA and cuBLAS as the first, and those of its own start-up as the others.
        except (RuntimeError, AssertionError, torch.cuda.DeferredCudaCallError) as error:
            cause = str(error).partition("\n")[0]
            if device != "auto":
                raise DeviceError(f"training on the GPU failed: {cause}") from error
            warnings.warn(f"the GPU is not usable, so training runs on the CPU: {cause}", stacklevel=2)
    with training_on("cpu"):
        return train()

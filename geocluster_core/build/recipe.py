"""The settings behind each effort. Every part of the builder can be turned off, to measure what it adds."""

from typing import NamedTuple

from geocluster_core.options import BuildOptions
from geocluster_core.runtime.arrays import Floats


class Recipe(NamedTuple):
    # Start from D²-sampling, or else from uniformly drawn pieces.
    d2_sampling: bool = True
    # No child takes more than this share of a large cluster, so depth is logarithmic on any input.
    cap: float = 0.62
    # Gradient steps for the decoder, and for the critics.
    decoder_steps: int = 24
    critic_steps: int = 40
    # How hard the Gaussian sampler shakes the centroids: the paper's Sc / zeta.
    fuzz: float = 0.2
    # The weights of R_rep and R_proj.
    repulsion: float = 0.01
    projection: float = 0.05
    # The share of a critic's training points that the uncertainty-area sampler moves to a boundary.
    uncertain: float = 0.75
    # Refine by value for each byte, or else evenly by volume.
    by_value: bool = True
    # The least price of a byte of shortlists, times the number of pieces. Less gives shorter lists.
    byte_price: float = 0.005


class BuildRequest(NamedTuple):
    """Everything that a build is asked for."""

    options: BuildOptions
    recipe: Recipe
    # Places like those that will be asked about; there may be none.
    sample_queries: Floats
    max_pieces: int
    # Where to train.
    device: str


STANDARD = Recipe()
RECIPES = {
    "quick": STANDARD,
    "standard": STANDARD,
    "thorough": Recipe(decoder_steps=72, critic_steps=120, byte_price=STANDARD.byte_price / 5),
}

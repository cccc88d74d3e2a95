"""The clustering network: a latent decoder whose centroids minimise the divergence and two regularisers."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from geocluster_core.build.recipe import Recipe
from geocluster_core.build.training.divergence import Divergence, PlacedPieces
from geocluster_core.build.training.nodes import Nodes
from geocluster_core.build.training.optimiser import Adam, tensor
from geocluster_core.runtime.arrays import Floats, Ints
from geocluster_core.search.tree import WIDTH

RATE, HIDDEN = 0.03, 8
# The paper's f_clk: the Gaussian sampler acts once in this many steps.
CLOCK = 6


class Decoder:
    """From a one-hot latent to a centroid, for each node. It starts out giving the D²-sampled centroids."""

    def __init__(self, start: Tensor, random: np.random.Generator) -> None:
        count, _, axes = start.shape
        self.latent = tensor(np.eye(WIDTH))
        self.skip = start.clone()
        self.hidden = tensor(random.normal(size=(count, WIDTH, HIDDEN)))
        self.output = tensor(np.zeros((count, HIDDEN, axes)))

    def __call__(self) -> Tensor:
        return self.latent @ self.skip + torch.tanh(self.latent @ self.hidden) @ self.output / math.sqrt(HIDDEN)


def repulsive(centroids: Tensor, used: Tensor) -> Tensor:
    """R_rep: the sum of reciprocal distances between a node's centroids."""
    squared = (centroids[:, :, None] - centroids[:, None]).square().sum(dim=3)
    return ((squared + 1e-4).rsqrt() * (used & used.mT)).triu(1).sum()


class Projection:
    """R_proj: a centroid should lie in its node's box, and every ancestor's critic should lead to it."""

    def __init__(self, nodes: Nodes, ancestors: Floats, taken: Ints) -> None:
        """`ancestors` are framed scores, shaped (nodes, depth * WIDTH, ...); `taken` is (nodes, depth)."""
        self.low, self.high = (tensor(end(nodes.centres, axis=1, keepdims=True)) for end in (np.min, np.max))
        self.critics = tensor((ancestors / nodes.spacing).clip(-1e4, 1e4))
        self.taken = tensor(taken, torch.int64)[:, :, None].expand(-1, -1, WIDTH)

    def __call__(self, centroids: Tensor, used: Tensor) -> Tensor:
        penalty = (centroids - centroids.clamp(self.low, self.high)).abs().sum(dim=2)
        if self.taken.shape[1]:
            scores = (self.critics[..., :-1] @ centroids.mT + self.critics[..., -1:]).view(len(used), -1, WIDTH, WIDTH)
            penalty = penalty + cross_entropy(scores.transpose(1, 2), self.taken, reduction="none").mean(dim=1)
        return (penalty * used[:, :, 0]).sum()


def train_centroids(
    start: Floats,
    nodes: Nodes,
    placed: PlacedPieces,
    projection: Projection,
    recipe: Recipe,
    random: np.random.Generator,
) -> Floats:
    """The framed centroids with the least divergence that training met. Unused ones stay infinite."""
    used = tensor(np.isfinite(start[:, :, :1]), torch.bool)
    best, least = tensor(start).where(used, 0), tensor(np.full(len(start), math.inf))
    decoder, steps = Decoder(best, random), recipe.decoder_steps
    optimiser = Adam([decoder.skip, decoder.hidden, decoder.output], RATE, steps)
    for step in range(1, steps + 1):
        centroids = decoder()
        divergence = Divergence.apply(centroids, used, placed, nodes)
        optimiser.step(
            divergence.sum()
            + recipe.repulsion * repulsive(centroids, used)
            + recipe.projection * projection(centroids, used)
        )
        with torch.no_grad():
            best, least = (centroids.where((divergence < least)[:, None, None], best), least.minimum(divergence))
            if step % CLOCK == 0:  # The Gaussian sampler.
                fuzz = recipe.fuzz * (1 - step / steps) * divergence.clamp(max=1)[:, None, None]
                decoder.skip += fuzz * tensor(random.normal(size=start.shape))
    return best.where(used, math.inf).numpy(force=True)

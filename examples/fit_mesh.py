"""Fit a mesh to a 3D scan by gradient descent. The loss is the squared distance from each to the other."""

import numpy as np
import torch
from scipy.spatial import ConvexHull

from geocluster_core import Index, Shapes
from geocluster_core.autograd import distance, point_to_mesh

# The scan: an egg of 3 by 2 by 1.4, with a little noise.
random = np.random.default_rng(0)
directions = random.normal(size=(3000, 3))
egg = directions / np.linalg.norm(directions, axis=1, keepdims=True) * [1.5, 1.0, 0.7]
scan = torch.tensor(egg + random.normal(0, 0.002, egg.shape), dtype=torch.float32)
cloud = Index.build(Shapes.points(scan), effort="quick")

# The mesh starts as a small ball, with its vertices on a spiral.
heights, angles = np.linspace(-1, 1, 200), np.arange(200) * np.pi * (3 - np.sqrt(5))
ball = np.column_stack([np.sqrt(1 - heights**2) * np.cos(angles), np.sqrt(1 - heights**2) * np.sin(angles), heights])
faces = torch.tensor(ConvexHull(ball).simplices)
vertices = torch.tensor(0.6 * ball, dtype=torch.float32, requires_grad=True)

optimiser = torch.optim.SGD([vertices], lr=10.0, momentum=0.5)
for step in range(61):
    optimiser.zero_grad()
    loss = point_to_mesh(scan, vertices, faces, squared=True).mean() + distance(cloud, vertices, squared=True).mean()
    # Short edges keep the mesh from folding.
    edges = vertices[faces] - vertices[faces.roll(1, dims=1)]
    (loss + 0.005 * edges.square().sum(-1).mean()).backward()
    optimiser.step()
    if step % 15 == 0:
        print(f"step {step}: loss {loss.item():.6f}")

sides = vertices.detach().amax(0) - vertices.detach().amin(0)
print("the mesh measures", " by ".join(f"{side:.2f}" for side in sides))

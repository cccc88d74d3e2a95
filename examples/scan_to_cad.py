"""Compare a 3D scan with its CAD model and find the dent. Distances are signed: negative is inside."""

import numpy as np

from geocluster_core import Index, Shapes

RING, TUBE, STEPS = 40.0, 10.0, 160  # millimetres, and facets each way


def torus(around, across, tube=TUBE):
    reach = RING + tube * np.cos(across)
    return np.stack([reach * np.cos(around), reach * np.sin(around), tube * np.sin(across)], axis=-1)


# The model: a closed mesh of a ring. For a real part, use Shapes.read("part.stl").
angles = np.linspace(0, 2 * np.pi, STEPS, endpoint=False)
vertices = torus(*np.meshgrid(angles, angles)).reshape(-1, 3)
a = np.arange(STEPS**2).reshape(STEPS, STEPS)
b, c, d = np.roll(a, -1, 1), np.roll(a, (-1, -1), (0, 1)), np.roll(a, -1, 0)
faces = np.stack([a, b, c, a, c, d], axis=-1).reshape(-1, 3)
index = Index.build(Shapes.mesh(vertices, faces), effort="quick")

# The scan: the same ring with 0.02 mm of noise, and a dent 0.8 mm deep at (0, 50, 0).
random = np.random.default_rng(0)
around, across = random.uniform(0, 2 * np.pi, (2, 100_000))
dent = 0.8 * np.exp(-(np.linalg.norm(torus(around, across) - [0, 50, 0], axis=1) ** 2) / 9)
scan = torus(around, across, TUBE - dent + random.normal(0, 0.02, dent.shape))

found = index.query(scan, signed=True, fields=["closest"])
deviations = found.distances[:, 0]
worst = np.abs(deviations).argmax()
print(f"{len(scan):,} points against {len(faces):,} faces")
print(f"{np.mean(np.abs(deviations) < 0.1):.1%} are within 0.1 mm")
print(f"the worst is {deviations[worst]:+.2f} mm, at {found.closest[worst, 0].round(1).tolist()}")

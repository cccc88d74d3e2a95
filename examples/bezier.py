"""A family of shapes from one function: quadratic Bézier curves, as their three control points.

Run it for a demonstration, or serve it with `geocluster serve --families bezier` from this folder.
"""

import math

import numpy as np

from geocluster_core import Index, Shapes, family


def bounds(curve):
    controls = curve.reshape(3, 2)
    return controls.min(axis=0), controls.max(axis=0)


@family(dimensions=2, parameters=6, true_distance=True, bounds=bounds)
def bezier(curve, point):
    # Less the point, the curve is a + 2bt + ct², and half the slope of its squared length is a cubic.
    ax, ay = curve[0] - point[0], curve[1] - point[1]
    bx, by = curve[2] - curve[0], curve[3] - curve[1]
    cx, cy = curve[4] - curve[2] - bx, curve[5] - curve[3] - by
    k3, k2 = cx * cx + cy * cy, 3 * (bx * cx + by * cy)
    k1, k0 = 2 * (bx * bx + by * by) + ax * cx + ay * cy, ax * bx + ay * by

    # The cubic rises before its first turn and after its second. Bisect each stretch for a minimum.
    spread, steep = math.sqrt(max(k2 * k2 - 3 * k3 * k1, 0.0)), max(3 * k3, 1e-300)
    first, second = min(max((-k2 - spread) / steep, 0.0), 1.0), min(max((-k2 + spread) / steep, 0.0), 1.0)
    best = math.inf
    for low, high in ((0.0, first), (second, 1.0)):
        for _ in range(50):
            t = (low + high) / 2
            low, high = (t, high) if ((k3 * t + k2) * t + k1) * t + k0 < 0 else (low, t)
        best = min(best, math.hypot(ax + (2 * bx + cx * low) * low, ay + (2 * by + cy * low) * low))
    return best


def random_curves(count):
    random = np.random.default_rng(0)
    return (random.uniform(0, 100, (count, 1, 2)) + random.normal(0, 2, (count, 3, 2))).reshape(count, 6)


if __name__ == "__main__":
    found = Index.build(Shapes.custom(bezier, random_curves(500))).query([[50, 50]], fields=["closest"])
    print(f"curve {found.ids[0, 0]} is {found.distances[0, 0]:.4f} away, at {found.closest[0, 0].round(3)}")

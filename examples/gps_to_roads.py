"""Snap a noisy GPS track to the roads it was driven on. Distances are metres on the Earth."""

from collections import Counter

import numpy as np

from geocluster_core import Index, Shapes

# A town of twelve streets and twelve avenues, about 220 m apart, in longitude and latitude.
east, north = 24.90 + 0.004 * np.arange(12), 60.15 + 0.002 * np.arange(12)
lines = {f"Street {n}": [[east[0], y], [east[-1], y]] for n, y in enumerate(north, 1)}
lines |= {f"Avenue {n}": [[x, north[0]], [x, north[-1]]] for n, x in enumerate(east, 1)}
roads = [{"type": "polyline", "id": name, "points": points} for name, points in lines.items()]
index = Index.build(Shapes.from_records(roads, crs="EPSG:4326"), effort="quick")

# A drive east, north and east again, with about 4 m of noise.
corners = np.array([[east[1], north[2]], [east[6], north[2]], [east[6], north[8]], [east[9], north[8]]])
drive = np.linspace(corners[:-1], corners[1:], 101, endpoint=False, axis=1).reshape(-1, 2)
fixes = drive + np.random.default_rng(0).normal(0, [0.000072, 0.000036], drive.shape)

found = index.query(fixes, fields=["along"])
print(f"{len(fixes)} fixes, a median of {np.median(found.distances):.1f} m from a road")

# At a junction, a fix or two fall on the road that crosses. Such roads are not part of the route.
for road, count in Counter(found.ids[:, 0]).items():
    if count > 10:
        print(f"{road}: {np.ptp(found.along[found.ids == road]):,.0f} m")

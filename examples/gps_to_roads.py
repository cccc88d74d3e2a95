"""Snap a noisy GPS track to the carriageways it was driven on. Distances are metres on the Earth."""

import numpy as np

from geocluster_core import Index, Shapes


def road(name, points, oneway):
    return {"type": "polyline", "id": name, "points": points, "properties": {"oneway": oneway}}


# A town of twelve streets and twelve avenues, about 220 m apart, in longitude and latitude.
# Each street is two carriageways, 9 m apart, which are drawn in their direction of travel.
east, north = 24.90 + 0.004 * np.arange(12), 60.15 + 0.002 * np.arange(12)
roads = [road(f"Avenue {n}", [[x, north[0]], [x, north[-1]]], False) for n, x in enumerate(east, 1)]
for n, y in enumerate(north, 1):
    roads.append(road(f"Street {n} eastbound", [[east[0], y], [east[-1], y]], True))
    roads.append(road(f"Street {n} westbound", [[east[-1], y + 0.00008], [east[0], y + 0.00008]], True))
index = Index.build(Shapes.from_records(roads, crs="EPSG:4326"), effort="quick")

# A drive east, north and east again. Fixes have about 4 m of noise, and headings about 10 degrees.
random = np.random.default_rng(0)
corners = np.array([[east[1], north[2]], [east[6], north[2]], [east[6], north[8]], [east[9], north[8]]])
drive = np.linspace(corners[:-1], corners[1:], 101, endpoint=False, axis=1).reshape(-1, 2)
fixes = drive + random.normal(0, [0.000072, 0.000036], drive.shape)
headings = np.repeat([90, 0, 90], 101) + random.normal(0, 10, len(drive))

nearest = index.query(fixes)
found = index.query(fixes, heading=headings, oneway="oneway", fields=["along"])
print(f"{len(fixes)} fixes, a median of {np.median(found.distances):.1f} m from their road")
for way, answer in (("by distance alone", nearest), ("with headings", found)):
    print(f"{way}: {sum(name.endswith('westbound') for name in answer.ids[:, 0])} on the wrong carriageway")

# A heading also rules out the roads that cross at junctions, so what is left is the route.
for name in dict.fromkeys(found.ids[:, 0]):
    print(f"{name}: {np.ptp(found.along[found.ids == name]):,.0f} m")

"""Check a chip layout's spacing rule. Vias are square, so their clearance is a distance under L-infinity."""

import numpy as np

from geocluster_core import Index, Shapes

PITCH, WIDTH, VIA, SPACING = 100, 40, 40, 50  # nanometres

# 200 tracks, each cut into 50 wires.
random = np.random.default_rng(0)
tracks, slots = np.divmod(np.arange(200 * 50), 50)
centers = np.column_stack([slots * 1000, tracks * PITCH])
sizes = np.column_stack([random.integers(400, 900, len(centers)), np.full(len(centers), WIDTH)])
wires = Shapes.boxes(centers, sizes).labelled(
    ids=[f"wire-{track}-{slot}" for track, slot in zip(tracks, slots, strict=True)]
)
index = Index.build(wires, metric="linf", effort="quick")

# A via on each wire. Three have been placed off their track.
vias = centers.astype(float)
vias[[1234, 5678, 9012], 1] += [15, -25, 30]

# Each via is measured to the nearest wire but its own.
found = index.query(vias, exclude=index.ids)
clearances = found.distances[:, 0] - VIA / 2
print(f"{len(vias):,} vias, {(clearances < SPACING).sum()} closer than {SPACING} nm to another wire")
for via in np.flatnonzero(clearances < SPACING):
    print(f"the via on {index.ids[via]} is {clearances[via]:.0f} nm from {found.ids[via, 0]}")

"""Check a chip layout's spacing rule: on each layer, wires of different nets must keep their distance."""

import numpy as np

from geocluster_core import Index, Shapes

PITCH, WIDTH, SPACING = 100, 40, 50  # nanometres

# Two layers of 1,000 tracks, each cut into 500 wires. A track is one net, so its own wires may come close.
layers, tracks, slots = np.indices((2, 1000, 500)).reshape(3, -1)
lengths = np.random.default_rng(0).integers(400, 990, len(slots))
low = np.column_stack([slots * 1000, tracks * PITCH])
high = low + np.column_stack([lengths, np.full(len(slots), WIDTH)])

# Three wires have been drawn off their tracks.
for wire, shift in {12_345: 15, 456_789: -25, 901_234: 30}.items():
    low[wire, 1] += shift
    high[wire, 1] += shift

# The second layer runs across the first. Its wires pass over the others, which breaks no rule.
low[layers == 1], high[layers == 1] = low[layers == 1, ::-1], high[layers == 1, ::-1]
wires = Shapes.rectangles(low, high).labelled(properties={"layer": layers + 1, "net": layers * 1000 + tracks})

# This rule is measured along the axes, which is a distance under L-infinity. A gap of exactly SPACING is legal.
index = Index.build(wires, metric="linf", effort="quick")
close = index.pairs(SPACING - 1, match=["layer"], differ=["net"], fields=["properties"])

print(f"{len(index):,} wires, {len(close)} pairs closer than {SPACING} nm")
for (first, second), (one, other), gap in zip(close.ids, close.properties, close.distances, strict=True):
    print(f"layer {one['layer']}: wire {first} (net {one['net']}) is {gap:.0f} nm from {second} (net {other['net']})")

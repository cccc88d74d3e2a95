"""Shapes, the pieces that they break into, and the distance to each kind of piece."""

from geocluster_core.shapes.shapes import Shapes

__all__ = ["Shapes"]

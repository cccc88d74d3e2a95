"""Imports run one way."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# Each may import only those after it, and modules that are in none.
LAYERS = [
    "geocluster_service",
    "geocluster_core.index",
    "geocluster_core.build",
    "geocluster_core.search",
    "geocluster_core.shapes",
]


@pytest.fixture(scope="module")
def imports():
    """For each module of the product, those of the product that loading it loads directly."""
    files = {
        ".".join(path.relative_to(package.parent).with_suffix("").parts).removesuffix(".__init__"): path
        for package in (ROOT / "geocluster_core", ROOT / "service" / "geocluster_service")
        for path in package.rglob("*.py")
    }
    return {
        module: {
            inner if (inner := f"{statement.module}.{name.name}") in files else statement.module
            for statement in ast.parse(path.read_text()).body
            if isinstance(statement, ast.ImportFrom) and statement.module in files
            for name in statement.names
        }
        for module, path in files.items()
    }


def test_no_layer_reaches_one_above_it_and_there_is_no_cycle(imports):
    reached = {}
    for module in TopologicalSorter(imports).static_order():
        reached[module] = imports[module].union(*(reached[other] for other in imports[module]))
    assert "geocluster_core.shapes.vectors" in reached["geocluster_service.server"]
    for depth, layer in enumerate(LAYERS):
        upward = {
            (module, other)
            for module in reached
            for other in reached[module]
            if module.startswith(layer) and other.startswith(tuple(LAYERS[:depth]))
        }
        assert not upward

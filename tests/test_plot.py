import sys

import numpy as np
import pytest

from geocluster_core import Index, InputError, Shapes
from geocluster_core.errors import MissingExtraError
from geocluster_core.inspect.evaluate import evaluate, uniform_points
from geocluster_core.inspect.levels import clusters_of, lineage, regions_at
from geocluster_core.plot import plot


def scattered(dimensions, count=1500):
    return np.random.default_rng(0).uniform(0, 100, (count, dimensions))


@pytest.fixture(scope="module")
def index():
    return Index.build(Shapes.segments(scattered(2), scattered(2) + 1), effort="quick")


def test_learned_mode_answers_from_the_cluster_of_the_region(index):
    places = np.random.default_rng(1).uniform(0, 100, (300, 300, 2))
    by_row = clusters_of(index.forest)[index.forest.piece_rows().argsort()]
    rows = index.query(places.reshape(-1, 2), mode="learned").rows.reshape(300, 300)
    np.testing.assert_array_equal(regions_at(index.forest, places), by_row[rows])


def test_each_level_splits_the_clusters_of_the_one_above(index):
    levels = lineage(index.forest)[:, clusters_of(index.forest)]
    counts = [len(set(level)) for level in levels]
    assert (counts[0], counts[-1]) == (4, index.info.clusters)
    assert counts == sorted(set(counts))
    assert all(len(set(zip(*levels[: depth + 1], strict=True))) == counts[depth] for depth in range(len(counts)))


def test_each_level_has_a_panel_with_the_shapes_and_their_centroids():
    islands = scattered(2, 1200).reshape(4, 300, 2) + 1000 * np.array([[0, 0], [0, 1], [1, 0], [1, 1]])[:, None]
    starts = islands.reshape(-1, 2)
    index = Index.build(Shapes.segments(starts, starts + 2), effort="quick")
    first, *_, last = plot(index).axes
    np.testing.assert_allclose(np.sort(first.lines[0].get_xydata(), axis=0), np.sort(islands.mean(axis=1) + 1, axis=0))
    assert len(last.lines[0].get_xydata()) == index.info.clusters
    assert sum(len(collection.get_paths()) for collection in last.collections[:2]) == len(index)


def test_a_figure_in_space_shows_every_cluster_of_a_level_in_its_own_colour():
    corners = scattered(3, 500)[:, None] + 4 * np.eye(3)
    figure = plot(Index.build(Shapes.mesh(corners.reshape(-1, 3), np.arange(1500).reshape(-1, 3)), effort="quick"), 1)
    figure.draw_without_rendering()
    (panel,) = figure.axes
    assert panel.get_title() == "Level 1: 4 clusters"
    assert len(np.unique(panel.collections[0].get_facecolor().round(6), axis=0)) == 4


def test_a_plot_of_an_edited_index_has_only_the_living_shapes_and_their_box(index):
    starts = scattered(2)
    gone = starts[:, 0] > 70
    added = {"type": "segment", "id": "new", "a": [-10, 50], "b": [-8, 50]}
    figure = plot(index.edited(put=[added], delete=np.flatnonzero(gone).tolist()), 1)
    (panel,) = figure.axes
    drawn = np.array(panel.collections[1].get_segments()).min(axis=1)
    np.testing.assert_array_equal(drawn, [*starts[~gone], [-10, 50]])
    assert 70 < panel.get_xlim()[1] < 76
    centroids = panel.lines[0].get_xydata()
    assert (centroids[-1].tolist(), centroids[:, 0].max() < 70) == ([-9, 50], True)
    assert figure.get_suptitle().endswith("1 untrained since edits")


def test_an_evaluation_leaves_out_the_dead_and_counts_what_edits_added(index):
    """The added shape covers the living, so every search finds it. The dead reach further."""
    gone = np.flatnonzero(scattered(2)[:, 0] > 70).tolist()
    cover = {"type": "box", "id": "cover", "center": [35, 50], "size": [74, 104]}
    covered = index.edited(put=[cover], delete=gone)
    assert 70 < uniform_points(covered, 500)[:, 0].max() <= 72
    assert set(evaluate(covered, 200).by_layer) == {1}

    thinned, points = index.edited(delete=range(0, 1500, 3)), 400
    places = uniform_points(thinned, points)
    right = thinned.query(places, mode="learned").distances == thinned.query(places).distances
    assert evaluate(thinned, points).within_top["1"] == right.mean() < 1


def test_an_index_that_edits_have_replaced_is_one_cluster_and_an_emptied_one_is_refused(index):
    replaced = index.edited(put=[{"type": "point", "id": 0, "at": [1, 2]}], delete=range(1, 1490))
    assert [panel.get_title() for panel in plot(replaced).axes] == ["Level 1: 1 cluster"]
    assert evaluate(replaced, 50).by_layer == [1]
    for inspect in (plot, evaluate):
        with pytest.raises(InputError, match="is empty"):
            inspect(index.edited(delete=range(1500)))


def test_no_levels_is_refused(index):
    with pytest.raises(InputError, match="at least 1"):
        plot(index, 0)


def test_without_matplotlib_the_error_says_what_to_install(index, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(MissingExtraError, match=r"\.\[plot\]"):
        plot(index)

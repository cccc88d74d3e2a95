import numpy as np
from matplotlib.image import imread

from tests.service.processes import geocluster


def test_plot_writes_a_picture_named_after_the_index(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = geocluster("plot", "roads", "--levels", 1, models=server.models)
    assert (run.returncode, run.stdout) == (0, "wrote roads.png\n"), run.stderr
    pixels = imread(tmp_path / "roads.png")[:, :, :3]
    assert np.mean(np.ptp(pixels, axis=2) > 0.1) > 0.5


def test_an_unknown_kind_of_output_is_refused_and_left_alone(server, tmp_path):
    (notes := tmp_path / "notes.txt").write_text("mine")
    run = geocluster("plot", "roads", "-o", notes, models=server.models)
    assert run.stderr == "error: the output's name must end in one of .png, .svg, .pdf\n"
    assert notes.read_text() == "mine"

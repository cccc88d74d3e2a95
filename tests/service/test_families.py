"""The documented family, from its definition to an HTTP query."""

from pathlib import Path

import numpy as np
import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_bezier_curves_uploaded_as_records_match_dense_sampling(launch, monkeypatch):
    random = np.random.default_rng(0)
    controls = random.uniform(0, 40, (60, 1, 2)) + random.normal(0, 3, (60, 3, 2))
    records = [{"type": "custom", "family": "bezier", "parameters": curve.ravel().tolist()} for curve in controls]
    monkeypatch.setenv("PYTHONPATH", str(EXAMPLES), prepend=":")
    server = launch.server(families="bezier")
    assert server.upload("curves", records, effort="standard").status_code == 201

    points, t = random.uniform(-5, 45, (200, 2)), np.linspace(0, 1, 3000)[:, None]
    samples = np.hstack([(1 - t) ** 2, 2 * t * (1 - t), t**2]) @ controls
    sampled = np.array([np.linalg.norm(samples - point, axis=2).min(axis=1) for point in points])
    answer = server.query("curves", points).json()
    assert np.ravel(answer["ids"]).tolist() == sampled.argmin(axis=1).tolist()
    assert np.ravel(answer["distances"]) == pytest.approx(sampled.min(axis=1), abs=1e-3)
    assert server.http.get("/index/curves/drawing").is_success


def test_an_upload_cannot_make_a_server_import_a_family(server):
    refusal = server.upload("curves", [{"type": "custom", "family": "bezier", "parameters": [0] * 6}])
    assert refusal.is_client_error
    assert "unknown family 'bezier'" in refusal.text

"""Each example plants what it should find, so the right output is known beforehand."""

import re
import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parent.parent / "examples"


@pytest.fixture
def run(capsys):
    def lines(name):
        runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
        return capsys.readouterr().out.splitlines()

    return lines


def numbers(line):
    return [float(number) for number in re.findall(r"-?\d+\.?\d*", line.replace(",", ""))]


def test_the_gps_track_is_snapped_to_the_three_roads_driven(run):
    summary, *route = run("gps_to_roads")
    # Half of normal noise with a deviation of 4 m is under 2.7 m.
    assert numbers(summary) == pytest.approx([303, 2.7], abs=0.5)
    assert [leg.partition(":")[0] for leg in route] == ["Street 3", "Avenue 7", "Street 9"]
    assert [numbers(leg)[1] for leg in route] == pytest.approx([5 * 222, 6 * 223, 3 * 222], abs=40)


def test_the_scan_shows_the_dent_where_it_was_made(run):
    sizes, share, worst = map(numbers, run("scan_to_cad"))
    assert sizes == [100_000, 51_200]
    assert 99 < share[0] < 99.9
    assert worst[0] == pytest.approx(-0.8, abs=0.08)
    assert worst[1:] == pytest.approx([0, 50, 0], abs=1)


def test_the_fitted_mesh_takes_the_size_of_the_scanned_egg(run):
    *steps, size = map(numbers, run("fit_mesh"))
    losses = [loss for _, loss in steps]
    assert losses[0] > losses[1] > losses[-1]
    assert losses[-1] < losses[0] / 100
    assert size == pytest.approx([3.0, 2.0, 1.4], abs=0.15)


def test_the_layout_check_names_the_three_misplaced_vias(run):
    assert run("chip_layout") == [
        "10,000 vias, 3 closer than 50 nm to another wire",
        "the via on wire-24-34 is 45 nm from wire-25-34",
        "the via on wire-113-28 is 35 nm from wire-112-28",
        "the via on wire-180-12 is 30 nm from wire-181-12",
    ]


def test_the_fleet_dispatches_the_three_nearest_drivers_in_turn(run):
    size, first, second, expiry, third, measured = run("fleet")
    nearest = measured.partition(" gives ")[2].split(", ")
    assert size == "5,000 drivers at revision 5"
    assert [line.split()[0] for line in (first, second, third)] == nearest
    assert expiry == f"{nearest[1]} has expired, which leaves 4,999"

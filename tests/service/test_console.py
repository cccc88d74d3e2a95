"""The console in a real Chromium, against a real server that has a key."""

import io
import json
import os
import re
import subprocess
from contextlib import closing

import numpy as np
import pytest
from matplotlib.image import imread

from geocluster_core import Shapes
from geocluster_service.console import FILES
from tests.service.processes import PATIENCE, Launcher, eventually, program
from tests.service.roads import assert_problem, publish

KEY = "a-key-for-tests"
MARKUP = '<img src=x onerror="document.title=1">'
LONG_ID = 2**63 - 1
FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    # WebGL without a GPU.
    "--enable-unsafe-swiftshader",
]


@pytest.fixture(scope="module")
def site(tmp_path_factory, roads):
    with closing(Launcher(tmp_path_factory.mktemp("console"))) as launcher:
        roads.publish(launcher.models, "default")
        pair = Shapes.segments([[0, 0], [0, 10]], [[10, 0], [10, 10]])
        publish(launcher.models, "pair", pair.labelled([MARKUP, LONG_ID], {MARKUP: [MARKUP, None]}))
        corners = np.vstack([np.eye(3), -np.eye(3)])
        faces = [[x, y, z] for x in (0, 3) for y in (1, 4) for z in (2, 5)]
        publish(launcher.models, "octahedron", Shapes.mesh(corners, faces))
        publish(launcher.models, "earth", Shapes.segments([[24, 60], [24, 61]], [[26, 60], [26, 61]], crs=4326))
        yield launcher.server(api_key=KEY)


@pytest.fixture(scope="module")
def browser():
    chromium = program("chromium")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=FLAGS)


class Console:
    def __init__(self, page):
        self.page = page

    def expect(self, selector):
        from playwright.sync_api import expect

        return expect(self.page.locator(selector))

    def pixel(self, across, down):
        """From shares of the map's width and height."""
        box = self.page.locator("#map").bounding_box()
        return box["x"] + across * box["width"], box["y"] + down * box["height"]

    def hover(self, across, down):
        """Move the pointer, and return the point of the answer that is then shown."""
        before = self.page.text_content("#curl")
        self.page.mouse.move(*self.pixel(across, down))
        self.expect("#curl").not_to_have_text(before)
        return np.array(self.request()["points"][0])

    def drag(self, start, stop):
        self.hover(*start)
        self.page.mouse.down()
        self.page.mouse.move(*self.pixel(*stop))
        self.page.mouse.up()

    def request(self):
        return json.loads(self.page.text_content("#curl").partition(" -d ")[2].strip("'"))

    def ids(self):
        return self.page.locator("#matches b").all_text_contents()

    def distances(self):
        texts = self.page.locator("#matches data").all_text_contents()
        return [float(text.split()[0].replace(",", "")) for text in texts]

    def picture(self):
        return imread(io.BytesIO(self.page.locator("#map").screenshot()))[:, :, :3]

    def lines(self):
        """The upright lines in the upper map, from the left: the pixel of each, and whether it is highlighted."""
        strip = self.picture()[200]
        lit = np.flatnonzero(strip.sum(axis=1) > 0.5)
        runs = np.split(lit, np.flatnonzero(np.diff(lit) > 1) + 1) if len(lit) else []
        return {round(run.mean()): bool((strip[run, 1] - strip[run, 0]).max() > 0.4) for run in runs}

    def expect_lines(self, *highlighted):
        eventually(lambda: tuple(self.lines().values()) == highlighted, 60)
        return list(self.lines())


@pytest.fixture
def visit(browser, site):
    """Opens the console. The page may neither fail nor reach beyond its server."""
    faults = []
    permissions = ["clipboard-read", "clipboard-write"]
    with browser.new_context(viewport={"width": 1000, "height": 760}, permissions=permissions) as context:
        context.set_default_timeout(PATIENCE * 1000)

        def open_console(name, server=site):
            console = Console(page := context.new_page())
            page.on("pageerror", lambda error: faults.append(error))
            page.on("request", lambda request: request.url.startswith(server.url) or faults.append(request))
            page.goto(f"{server.url}/#{name}")
            if server is site:
                page.fill("#key", KEY)
                page.press("#key", "Enter")
                console.expect("body").to_have_attribute("data-index", name)
            return console

        yield open_console
    assert not faults


def test_the_pointer_shows_the_nearest_shapes_and_the_request_runs_as_curl(visit, roads):
    console = visit("default")
    distances = roads.distances([console.hover(0.4, 0.3)])[0]
    assert console.ids() == roads.ids[distances.argsort()[:3]].tolist()
    assert console.distances() == pytest.approx(np.sort(distances)[:3], rel=1e-3)
    console.expect("#latency").to_contain_text("ms")

    console.page.mouse.click(*console.pixel(0.4, 0.3))
    console.expect("#point").to_contain_text("pinned")
    console.page.mouse.move(*console.pixel(0.9, 0.9))
    console.page.click("#copy")
    console.expect("#copy").to_have_text("Copied")
    command = console.page.evaluate("navigator.clipboard.readText()")
    assert KEY not in command
    program("curl")
    variables = {"PATH": os.environ["PATH"], "GEOCLUSTER_API_KEY": KEY}
    answer = subprocess.run(["sh", "-c", command], env=variables, capture_output=True, check=True).stdout
    assert json.loads(answer)["ids"] == [roads.ids[distances.argsort()[:3]].tolist()]


def test_a_copied_command_stays_marked_until_it_changes(visit):
    console = visit("default")
    console.hover(0.4, 0.3)
    console.page.mouse.click(*console.pixel(0.4, 0.3))
    console.expect("#point").to_contain_text("pinned")
    console.page.click("#copy")
    console.expect("#copy").to_have_text("Copied")
    console.page.fill("#probes", "1")
    console.expect("#verdict").to_contain_text("Learned mode")
    assert console.page.text_content("#copy") == "Copied"
    console.page.fill("#k", "1")
    console.expect("#copy").to_have_text("Copy as curl")


def test_dragging_pans_and_scrolling_zooms_about_the_pointer(visit):
    console = visit("default")
    grabbed, other = console.hover(0.2, 0.2), console.hover(0.7, 0.2)
    console.drag((0.2, 0.2), (0.3, 0.5))
    console.hover(0.5, 0.5)
    assert console.hover(0.3, 0.5) == pytest.approx(grabbed, abs=2)
    console.page.mouse.wheel(0, -500 * np.log(2))
    assert console.hover(0.8, 0.5) == pytest.approx((grabbed + other) / 2, abs=3)


def test_ids_and_properties_are_shown_as_text(visit):
    console = visit("pair")
    console.hover(0.5, 0.8)
    assert console.ids() == [MARKUP, str(LONG_ID)]
    console.expect("#matches").to_contain_text(f"{MARKUP}: {MARKUP}")
    assert console.page.locator("aside img").count() == 0


def test_on_the_earth_points_are_degrees_and_distances_are_lengths(visit):
    console = visit("earth")
    longitude, latitude = console.hover(0.5, 0.7)
    assert (longitude, 60 < latitude < 60.5) == (pytest.approx(25, abs=0.01), True)
    assert console.distances()[0] == pytest.approx((latitude - 60) * 111.4, rel=2e-3)
    console.expect("#matches li:first-child data").to_contain_text("km")


def test_a_solid_is_drawn_where_it_is_measured_from_any_angle(visit):
    console = visit("octahedron")
    assert console.picture()[350, 300].sum() > 2 * console.picture()[350, 5].sum()
    before = console.hover(0.55, 0.45)
    console.drag((0.1, 0.5), (0.4, 0.6))
    after = console.hover(0.55, 0.45)
    assert np.linalg.norm(after) == pytest.approx(np.linalg.norm(before), rel=1e-3)
    assert np.linalg.norm(after - before) > 0.1
    assert console.distances() == pytest.approx([(1 - np.abs(after).sum()) / 3**0.5], rel=1e-3)


def test_regions_colour_the_map_by_level(visit):
    console = visit("default")
    console.page.fill("#level", "1")
    colours = """() => {
      const { data } = regions.getContext("2d").getImageData(0, 0, regions.width, regions.height);
      const counts = new Map();
      for (const pixel of new Uint32Array(data.buffer)) counts.set(pixel, (counts.get(pixel) ?? 0) + 1);
      return [...counts].filter(([pixel, count]) => pixel && count > data.length / 40).length;
    }"""
    assert eventually(lambda: console.page.evaluate(colours)) == 4


def test_learned_mode_is_compared_with_exact_at_the_pointer_and_in_a_batch(visit, site):
    console = visit("default")
    console.page.fill("#probes", "1")
    point = console.hover(0.5, 0.5)
    exact, learned = (site.query("default", [point.tolist()], mode=mode).json() for mode in ("exact", "learned"))
    console.expect("#verdict").to_contain_text("finds" if exact["ids"] == learned["ids"] else "misses")
    console.page.click("#scatter")
    console.expect("#batch").to_have_text(re.compile(r"1,000 points in .* ms\. Learned mode got [89]\d\.\d% right"))
    console.expect("#server-batch").to_have_text(re.compile(r"\d"))


def post(id_, x):
    return {"type": "segment", "id": id_, "a": [x, 0], "b": [x, 40]}


@pytest.fixture
def fence(site, visit, request):
    """A console on five posts, pinned beside the third, and a function that edits them."""
    name = f"fence{abs(hash(request.node.name))}"
    publish(site.models, name, Shapes.from_records([post(id_, 10 * x) for x, id_ in enumerate("abcde")]))
    console = visit(name)
    console.page.fill("#k", "1")
    console.hover(0.53, 0.7)
    console.page.mouse.click(*console.pixel(0.53, 0.7))
    console.expect("#point").to_contain_text("pinned")
    return console, lambda **edit: site.http.post(f"/index/{name}/shapes", json=edit).raise_for_status()


def test_no_shape_is_highlighted_until_the_drawing_has_the_answers_revision(fence):
    console, edit = fence
    before, waiting = console.expect_lines(False, False, True, False, False), []
    console.page.route("**/drawing", lambda route: waiting.append(route))
    # The nearest is now the fourth post, with the row that the second has in the drawing.
    edit(delete=["a", "c"])
    console.expect("#matches b").to_have_text("d")
    console.expect_lines(False, False, False, False, False)
    eventually(lambda: console.lines() and waiting, 60)[0].continue_()
    after = console.expect_lines(False, True, False)
    assert after == pytest.approx([before[1], *before[3:]], abs=1)
    console.expect("#summary").to_contain_text(re.compile(r"revision 1\s+·\s+3 shapes"))


def test_an_index_is_followed_as_it_is_emptied_and_filled_again(fence):
    console, edit = fence
    before = console.expect_lines(False, False, True, False, False)
    console.page.click("#scatter")
    console.expect("#batch").to_contain_text("1,000 points")
    edit(delete=list("abcde"))
    console.expect("#verdict").to_have_text("The index has no shapes.")
    console.expect_lines()
    console.page.click("#clear")
    edit(put=[post("y", 0), post("z", 30)])
    assert console.expect_lines(False, True) == pytest.approx([before[0], before[3]], abs=1)
    assert (console.ids(), console.page.text_content("#error")) == (["z"], "")


def test_an_index_that_is_opened_empty_is_fitted_to_its_first_shapes(visit, site):
    publish(site.models, "unfilled", Shapes.points(np.empty((0, 2))))
    console = visit("unfilled")
    site.http.post("/index/unfilled/shapes", json={"put": [post("a", 500), post("b", 540)]}).raise_for_status()
    left, right = console.expect_lines(False, False)
    assert right - left > 400


def test_answers_and_regions_stay_on_show_when_an_edit_precedes_every_request(visit, site, roads):
    roads.publish(site.models, "busy")
    console, vans = visit("busy"), []

    def after_an_edit(route):
        van = {"type": "point", "at": [len(vans), 500]}
        vans.append(site.http.put("/index/busy/shapes/van", json=van).raise_for_status())
        route.continue_()

    console.page.route(re.compile(r"/query$|/drawing$|/regions\?"), after_an_edit)
    console.page.fill("#level", "1")
    console.page.fill("#probes", "1")
    for across in (0.5, 0.6, 0.7):
        rows, _ = roads.nearest([console.hover(across, 0.3)])
        assert console.ids()[0] == roads.ids[rows[0]]
    console.expect("#summary").to_contain_text("301 shapes")
    console.expect("#verdict").to_contain_text("Learned mode")
    painted = "regions.getContext('2d').getImageData(300, 300, 1, 1).data[3]"
    assert eventually(lambda: console.page.evaluate(painted), 60)
    assert console.page.text_content("#error") == ""
    console.page.unroute_all(behavior="wait")


def test_on_a_server_with_no_key_a_dropped_file_is_built_and_shown(visit, launch):
    console = visit("", launch.server())
    console.expect("#empty").to_be_visible()
    drop = """(text) => {
      const dataTransfer = new DataTransfer();
      dataTransfer.items.add(new File([text], "my lanes.csv"));
      document.dispatchEvent(new DragEvent("drop", { dataTransfer }));
    }"""
    console.page.evaluate(drop, 'id,wkt\nlane,"LINESTRING (0 0, 900 300)"\n')
    console.page.fill("#name", "no good")
    console.page.click("#build .primary")
    console.expect("#build-note").to_contain_text("bad index name")
    console.page.fill("#name", "lanes")
    console.page.select_option("[name=effort]", "quick")
    console.page.click("#build .primary")
    console.expect("#progress").to_have_attribute("value", re.compile(r"\d"))
    console.expect("body").to_have_attribute("data-index", "lanes")
    console.hover(0.5, 0.4)
    assert console.ids() == ["lane"]


def test_only_the_pages_own_files_are_served_without_a_key(site):
    def get(path):
        return site.http.get(path, headers={"authorization": ""})

    for path, file in FILES.items():
        assert get(path).content == file.read_bytes()
        assert "default-src 'self'" in get(path).headers["content-security-policy"]
    for path in ("/index/default/drawing", "/index/default/regions", "/console/routes.py"):
        assert_problem(get(path), 401, "unauthorized")
    assert_problem(site.http.get("/console/routes.py"), 404, "not_found")


@pytest.mark.parametrize("change", [{"width": 5000}, {"corner": [0, 0, 0]}, {"down": [1e300, 0]}])
def test_a_bad_window_of_regions_is_refused(site, change):
    window = {"corner": [0, 0], "across": [9, 0], "down": [0, 9], "width": 4, "height": 4} | change
    response = site.http.get("/index/default/regions", params={"window": json.dumps(window)})
    assert_problem(response, 422, "invalid_input", "window")

"""The models of the OpenAPI document, against the decoders and answers that they describe."""

import json
import random
import shutil
import subprocess
from collections import Counter
from pathlib import Path
from typing import get_args

from pydantic import TypeAdapter, ValidationError

from geocluster_core import InputError, Shapes
from geocluster_core.options import Field
from geocluster_core.shapes import records
from geocluster_service.problems import Problem
from geocluster_service.states import Edited, IndexState
from geocluster_service.web.contract.pairs import PairAnswer, PairQuery
from geocluster_service.web.contract.query import Answer, Query
from geocluster_service.web.contract.shapes import Edit, OneShape, Properties, ShapePage
from geocluster_service.web.contract.structs import response_model
from geocluster_service.web.contract.upload import ShapeRecord, Upload
from geocluster_service.web.upload import sort_options
from tests.service.processes import PATIENCE, program
from tests.service.roads import ARROW, publish

TYPESCRIPT = Path(__file__).parents[1] / "typescript"
VALUES = [None, True, False, 0, 1, -1, 2, 2.0, 0.5, 33, 10_001, 2**32, "2", "", [], [1], [[1, 2]], {}, {"a": 1}]
CONDITIONS = [
    *VALUES,
    *({test: value} for test in ("eq", "ne", "gt", "gte", "lt", "lte", "contains", "over") for value in VALUES),
    [None, "a", [1], {"a": 1}],
    {"gt": 1, "lt": "2024-05"},
    {"ne": {"gte": 2, "lt": 4}},
    {"eq": {"ne": {"gt": None}}},
]
NOT_COUNTS = [None, True, -1, 0.5, 1.0, 2**53 + 1, "1", []]
LIMITS = [*(value for value in VALUES if not isinstance(value, list)), [1], [None], ["2"], [True]]
# Good and bad values for each member. None is refused for what the index holds, which no model can know.
QUERY_MEMBERS = {
    "index": [None, 1, "", "../a", "a" * 65],
    "points": [None, 1, {}, [1, 2], [[1]], [[1, 2, 3, 4]], [[1, "2"]], [[1, None]], [[1, True]], [[0.5, -3]]],
    "exclude": [None, 1, "a", {}, ["a"], [1], [None], [1.5], [True], [[1, "a"]], [[]], [[[1]]]],
    "shapes": [None, [], [{"type": "point", "at": [0, 0]}]],
    "edges": [None, "linear"],
    "heading": [None, "2", True, 90, [90], [None], ["2"], [[1]]],
    "oneway": [None, 1, "any"],
    "radius": LIMITS,
    "max_distance": LIMITS,
    "match": [None, [], {}, {"any": 1}, *({"any": [value]} for value in VALUES)],
    "crs": [None, 1.5, [], "planar"],
    "where": [None, 1, "a", [], {}, *({"any": condition} for condition in CONDITIONS)],
    "mode": [*VALUES, "exact", "learned"],
    "metric": [*VALUES, "l1", "linf", "L2"],
    "fields": [*VALUES, "part", ["part"], ["closest", "along", "properties"], list(get_args(Field)), ["colour"]],
    "min_revision": [*NOT_COUNTS, 0],
    "revision": [*NOT_COUNTS, 0],
    "version": [*NOT_COUNTS, 1],
    "colour": [None, 1],
} | dict.fromkeys(("k", "epsilon", "probes", "signed", "text_ids", "hold", "contains", "heading_tolerance"), VALUES)
RECORDS = [
    {"type": "point", "at": [0, 0]},
    {"type": "segment", "a": [0, 0], "b": [1, 1]},
    {"type": "polyline", "points": [[0, 0], [1, 1]]},
    {"type": "polygon", "rings": [[[0, 0], [1, 0], [0, 1]]]},
    {"type": "box", "center": [0, 0], "size": [1, 1], "rotation": 30},
    {"type": "ball", "center": [0, 0], "radius": 1},
    {"type": "ellipse", "center": [0, 0, 0], "radii": [1, 2, 3], "rotation": [0, 0, 0, 1]},
    {"type": "capsule", "a": [0, 0], "b": [1, 1], "radius": 1},
    {"type": "convex", "points": [[0, 0], [1, 1]]},
    {"type": "triangle", "points": [[0, 0], [1, 0], [0, 1]]},
    {"type": "mesh", "vertices": [[0, 0, 0], [1, 0, 0], [0, 1, 0]], "faces": [[0, 1, 2]]},
    {"type": "custom", "family": "hoop", "parameters": [0, 0, 5]},
    {"type": "collection", "parts": [{"type": "point", "at": [0, 0]}, {"type": "polyline", "points": [[0, 1]]}]},
    {"type": "cylinder", "a": [0, 0], "b": [1, 1], "radius": 1},
    {"type": "rectangle", "low": [0, 0], "high": [1, 1]},
]


def passes(check, value):
    try:
        check(value)
    except InputError, ValidationError:
        return False
    return True


def validate(model, response):
    """A member that the model lacks fails too."""
    return model.model_validate_json(response.content, strict=True, extra="forbid")


def test_the_query_model_accepts_what_the_server_does_and_describes_its_answers(server):
    values = [1, "a", True, [1, "a", True, [1], {"a": 1}], {"a": 1}, "2024-05-01", None]
    shapes = [
        {"type": "segment", "a": [row, 0], "b": [row, 1], "id": row or "a", "properties": {"any": value}}
        for row, value in enumerate(values)
    ]
    publish(server.models, "mixed", Shapes.from_records(shapes))
    assert set(QUERY_MEMBERS) == {*Query.model_fields, "colour"}

    plain, statuses, choose = {"index": "mixed", "points": [[1, 2]]}, Counter(), random.Random(0)

    def agree(body):
        response = server.http.post("/query", json=body)
        statuses[response.status_code] += 1
        assert passes(Query.model_validate_json, json.dumps(body)) == response.is_success, (body, response.text)
        validate(Answer if response.is_success else response_model(Problem), response)
        return response.is_success

    assert not agree({"index": "mixed"})
    good = {name: [v for v in values if agree(plain | {name: v})] for name, values in QUERY_MEMBERS.items()}
    # Members that are good alone may be wrong together.
    good["signed"], good["radius"] = [True], [*good["radius"], -1]
    good["oneway"] = ["any"]
    for _ in range(300):
        names = choose.sample([name for name in good if good[name]], 3)
        agree(plain | {name: choose.choice(good[name]) for name in names})
    assert set(statuses) == {200, 422}
    assert min(statuses.values()) > 200

    line = {"type": "LineString", "coordinates": [[0, 2], [1, 3]]}
    shapes = [*RECORDS[:3], line, {"type": "Feature", "geometry": line}, None, {}, 1, line | {"coordinates": 1}]
    bodies = [{"shapes": [shape], "fields": list(get_args(Field))} for shape in shapes]
    bodies += [{"shapes": value} for value in (None, {}, line, [])]
    bodies += [{"shapes": [line], "edges": value} for value in (None, "linear", "bent")]
    assert sum(agree({"index": "mixed"} | body) for body in bodies) == 9


def test_the_pairs_model_accepts_what_the_server_does_and_describes_its_answers(server):
    members = {
        "radius": VALUES[:10],
        "match": [None, "kind", [], ["kind"], [1]],
        "differ": [None, ["kind", "width"]],
        "where": [None, [], {"width": {"gte": 2}}, {"width": {"over": 2}}],
        "fields": [None, ["origin", "closest", "properties", "geometry"], ["part"]],
        "text_ids": [None, True],
        "hold": [None, True],
        "colour": [1],
    } | {name: QUERY_MEMBERS[name] for name in ("metric", "min_revision", "revision", "version")}
    assert set(members) == {*PairQuery.model_fields, "colour"}
    for body in [{}, *({"radius": 5, name: value} for name, values in members.items() for value in values)]:
        response = server.http.post("/index/roads/pairs", json=body)
        assert passes(PairQuery.model_validate_json, json.dumps(body)) == response.is_success, (body, response.text)
        validate(PairAnswer if response.is_success else response_model(Problem), response)


def test_the_record_models_accept_what_the_reader_does():
    assert {record["type"] for record in RECORDS} == {kind.__name__.lower() for kind in get_args(records.AnyRecord)}
    model = TypeAdapter(ShapeRecord)
    values = [*VALUES, [1, 2], [1, 2, 3], [1, 2, 3, 4], [[0, 1, 2.5]], [[0, 1]] * 3, [[[0, 1]]]]
    values += [[part | extra] for part in RECORDS for extra in ({}, {"id": 1})]
    for record in RECORDS:
        model.validate_json(json.dumps(record))
        lacking = [{name: value for name, value in record.items() if name != left} for left in record]
        changed = [record | {name: value} for name in (*record, "id", "properties", "colour") for value in values]
        for each in lacking + changed:
            assert passes(model.validate_json, json.dumps(each)) == passes(records.parse, [each]), each


def test_the_edit_models_accept_what_the_server_does_and_describe_its_answers(server):
    publish(server.models, "changing", Shapes.from_records([RECORDS[0] | {"id": id_} for id_ in ("a", 1)]))
    path, geometry = "/index/changing/shapes", {"type": "Point", "coordinates": [1, 2]}
    feature = {"type": "Feature", "geometry": geometry, "id": "b"}
    shapes = [RECORDS[1] | {"id": "b"}, feature, feature | {"geometry": None}, feature | {"geometry": 1}, {}, 1]
    patches = [{"id": id_, "properties": value} for id_ in ("a", 1, None, 1.5) for value in ({}, {"n": [1]}, None, [])]
    members = {
        "put": [None, {}, [], [geometry], *([shape] for shape in shapes)],
        "delete": [None, "z", [], ["z", 2], [None], [0.5], [True]],
        "patch": [None, {}, [], [{"id": "a"}], [patches[0] | {"colour": 1}], *([patch] for patch in patches)],
        "ttl": [*VALUES, 1e10, 2e10],
        "crs": [None, 1, "planar"],
        "colour": [None, 1],
    }
    assert set(members) == {*Edit.model_fields, "colour"}
    calls = [("POST", path, Edit, {name: value}) for name, values in members.items() for value in values]
    calls += [("PUT", f"{path}/b", OneShape, shape) for shape in (*shapes, geometry)]
    calls += [
        ("PATCH", f"{path}/a", Properties, body) for body in ({}, patches[0], *({"properties": v} for v in VALUES))
    ]
    for method, url, model, body in calls:
        response = server.http.request(method, url, json=body)
        assert passes(TypeAdapter(model).validate_json, json.dumps(body)) == response.is_success, (body, response.text)
        validate(response_model(Edited if response.is_success else Problem), response)


def test_shapes_are_read_back_as_the_models_say(server):
    flat = [record for record in RECORDS if record["type"] not in ("ellipse", "mesh", "custom")]
    for name, given in {"flat": [*flat, None], "solid": [RECORDS[6], RECORDS[10]]}.items():
        publish(server.models, name, Shapes.from_records(given))
        assert len(validate(ShapePage, server.http.get(f"/index/{name}/shapes")).shapes) == len(given)
        one = TypeAdapter(ShapeRecord).validate_json(server.http.get(f"/index/{name}/shapes/0").content)
        assert (one.id, one.type) == (0, given[0]["type"])


def test_every_upload_that_the_model_accepts_has_options_that_the_server_does():
    """The server also takes an option as text, as a form must give it."""
    values = [*VALUES, "l1", "quick", "linear"]
    options = [{name: value} for name in Upload.model_fields if name not in ("shapes", "format") for value in values]
    options += [{"hollow": True, "solid": True}, {"effort": "quick", "lattice": True}, {"format": "csv"}]
    accepted = [each for each in options if passes(Upload.model_validate_json, json.dumps({"shapes": []} | each))]
    assert {name for each in accepted for name in each} == set(Upload.model_fields) - {"shapes"}
    assert [each for each in accepted if not passes(sort_options, each)] == []


def test_the_document_names_every_body_and_every_failure_is_a_problem(server):
    paths = server.http.get("/openapi.json").json()["paths"]
    query = paths["/query"]["post"]
    assert "application/x-safetensors" in query["requestBody"]["content"]
    assert set(query["requestBody"]["content"]) == set(query["responses"]["200"]["content"])
    assert "X-Index-Revision" in query["responses"]["200"]["headers"]
    assert {"min_revision", "revision", "version", "hold"} <= {each["name"] for each in query["parameters"]}
    assert ARROW["content-type"] in paths["/index/{name}/shapes"]["post"]["requestBody"]["content"]
    assert list(paths["/index/{name}/shapes/{id}"]) == ["get", "put", "patch", "delete"]
    for path, operations in paths.items():
        for operation in operations.values():
            assert list(operation["responses"]["default"]["content"]) == ["application/problem+json"]
            assert ("security" in operation) == (path not in ("/healthz", "/readyz"))
    assert validate(response_model(IndexState), server.http.get("/index/roads")).info.shapes == 300


def test_a_generated_typescript_client_compiles_uploads_filters_and_edits(server, tmp_path):
    node, tools = program("node"), TYPESCRIPT / "node_modules" / ".bin"
    # `npm ci` in tests/typescript installs these.
    generator, compiler = (program(str(tools / name)) for name in ("openapi-typescript", "tsc"))
    for file in TYPESCRIPT.glob("*.*"):
        shutil.copy(file, tmp_path)
    (tmp_path / "node_modules").symlink_to(tools.parent)
    (tmp_path / "openapi.json").write_bytes(server.http.get("/openapi.json").content)
    for command in ([generator, "openapi.json", "--output", "schema.ts"], [compiler], [node, "client.js", server.url]):
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=PATIENCE)
        assert result.returncode == 0, result.stdout + result.stderr
    expected = {"shapes": 3, "ids": [7, "road", 7, "road"], "error": "invalid_input", "jobs": 1}
    expected |= {"revisions": [1, 2, 3], "read": [2, {"open": False}], "nearest": "depot", "left": ["road"]}
    expected |= {"origin": [1, 8], "pairs": [["road", 7]]}
    assert json.loads(result.stdout) == expected

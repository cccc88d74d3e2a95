import asyncio
import gzip
import json

import httpx
import numpy as np
import pytest

from geocluster_core import Index, InputError, LimitError, Shapes
from geocluster_service.builds import local
from geocluster_service.client import AsyncClient, Client, ServerError
from geocluster_service.store import Store
from tests.core.forgery import rewriting
from tests.format1.write import HERE as FORMAT1
from tests.service.processes import PATIENCE, geocluster
from tests.service.roads import assert_problem, publish, scatter

OPTIONS = {"timeout": PATIENCE, "trust_env": False, "verify": False}


@pytest.fixture(scope="module")
def whole(server):
    return Store(server.models).current_path("roads").read_bytes()


def test_a_backup_restores_as_a_new_version_that_answers_alike(server, roads, whole, tmp_path):
    response = server.http.get("/index/roads/file")
    assert response.content == whole
    assert response.headers["content-disposition"] == 'attachment; filename="roads-1.gci"'
    publish(server.models, "copy", Shapes.segments([[0, 0]], [[1, 0]]))
    with Client(server.url, "roads", **OPTIONS) as source, Client(server.url, "copy", **OPTIONS) as copy:
        assert source.backup(tmp_path / "saved") == 1
        restored = copy.restore(tmp_path / "saved")
        assert (restored.version, restored.previous_version, restored.info) == (2, 1, source.describe().info)
    roads.check(scatter(50), server.query("copy", scatter(50)))


def test_the_async_client_restores_a_compressed_file_of_format_1_and_backs_it_up(server, tmp_path):
    (tmp_path / "old.gci.gz").write_bytes(gzip.compress((FORMAT1 / "roads.gci").read_bytes()))

    async def both_ways():
        async with AsyncClient(server.url, "old", **OPTIONS) as client:
            with pytest.raises(InputError, match="no index named 'old'"):
                await client.backup(tmp_path / "new.gci")
            await client.restore(tmp_path / "old.gci.gz")
            return await client.backup(tmp_path / "new.gci"), await client.jobs(index="old")

    version, (job,) = asyncio.run(both_ways())
    assert version == job.version == 1
    old, new = (Index.load(path).query(scatter(50), k=2) for path in (FORMAT1 / "roads.gci", tmp_path / "new.gci"))
    assert (new.lists("ids"), new.lists("distances")) == (old.lists("ids"), old.lists("distances"))


def test_a_download_outlasts_its_index(server):
    # Larger than the sockets' buffers, so that the server is still reading it.
    large = Shapes.segments([[0, 0]], [[1, 0]]).labelled(properties={"text": ["a" * 2**24]})
    publish(server.models, "leaving", large)
    expected = Store(server.models).current_path("leaving").read_bytes()
    with server.http.stream("GET", "/index/leaving/file") as response:
        assert server.http.delete("/index/leaving").status_code == 204
        assert response.read() == expected
    assert_problem(server.http.get("/index/leaving/file"), 404, "unknown_index")


def test_a_version_whose_file_is_gone_is_unavailable(server, roads):
    roads.publish(server.models, "lost")
    assert server.query("lost", [[1, 2]]).is_success
    Store(server.models).current_path("lost").unlink()
    assert_problem(server.http.get("/index/lost/file"), 503, "index_unavailable", "version 1")
    server.http.delete("/index/lost")


class CutShort(httpx.SyncByteStream):
    def __iter__(self):
        yield b"half"
        raise httpx.ReadError("reset")


@pytest.mark.parametrize(
    "answer", [{"headers": {"x-index-version": "1"}, "stream": CutShort()}, {"html": "<h1>Sign in</h1>"}]
)
def test_a_failed_backup_leaves_the_earlier_one(tmp_path, answer):
    (file := tmp_path / "saved.gci").write_bytes(b"earlier")
    transport = httpx.MockTransport(lambda _: httpx.Response(200, **answer))
    with Client(transport=transport, retries=0, **OPTIONS) as client, pytest.raises(ServerError):
        client.backup(file)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"earlier"]


def test_a_damaged_file_is_the_uploaders_fault_and_changes_nothing(server, roads, whole):
    response = server.http.post("/index?name=roads&format=gci&wait=true", content=whole[:-100] + b"x" * 100)
    assert_problem(response, 422, "invalid_input", "checksum")
    assert str(server.models) not in response.text
    assert server.http.get("/index/roads").json()["version"] == 1
    roads.check(scatter(10), server.query("roads", scatter(10)))


def test_a_file_is_held_to_max_pieces(launch, whole):
    response = launch.server(max_pieces=899).http.post("/index?format=gci&wait=true", content=whole)
    assert_problem(response, 413, "limit_exceeded", "900 pieces", "max_pieces")


@pytest.mark.parametrize(("shapes", "most", "phrase"), [(20, 10, "20 pieces"), (2**30, 100, "824 shapes")])
def test_what_a_file_says_of_itself_does_not_get_it_past_the_limit(tmp_path, shapes, most, phrase):
    Index.build(Shapes.segments(scatter(20), scatter(20, 1)), effort="quick").save(file := tmp_path / "a.gci")
    with rewriting(file) as sections:
        document = json.loads(sections[0]["document"].tobytes())
        document["info"] |= {"pieces": 1, "shapes": shapes}
        sections[2]["cells"] = sections[2]["cells"].reshape(0, shapes)
        sections[0] = {name: array for name, array in sections[0].items() if not name.startswith("source ")}
        sections[0]["document"] = np.frombuffer(json.dumps(document).encode(), np.uint8)
    with pytest.raises(LimitError, match=phrase):
        local.restore(file, "gci", max_pieces=most)


@pytest.mark.parametrize("option", ["effort=standard", "metric=l1", "crs=planar", "drop_z=true"])
def test_options_of_building_and_reading_are_refused_beside_an_index_file(server, whole, option):
    for response in (
        server.http.post(f"/index?format=gci&{option}", content=whole),
        server.http.post(f"/index?{option}", files={"file": ("saved.GCI", whole)}),
    ):
        assert_problem(response, 422, "invalid_input", option.partition("=")[0], "index file")


def test_the_build_command_restores_an_index_file(server, roads, whole, tmp_path):
    (file := tmp_path / "saved.gci").write_bytes(whole)
    refused = geocluster("build", file, "--seed", "0", models=server.models)
    assert (refused.returncode, refused.stderr.count("\n")) == (1, 1)
    assert "--seed option does not apply to an index file" in refused.stderr
    result = geocluster("build", file, "--name", "by-command", models=server.models)
    assert result.stdout.startswith("by-command version 1: 300 shapes"), result.stderr
    roads.check(scatter(10), server.query("by-command", scatter(10)))
    assert file.read_bytes() == whole

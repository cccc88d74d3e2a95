"""Each limit, against a server that is held to a memory cap."""

import gzip
import json
import resource
import time
from contextlib import closing, contextmanager

import numpy as np
import psutil
import pyarrow as pa
import pytest

from tests.service.processes import Launcher, eventually
from tests.service.roads import ARROW, NPY, arrow, assert_problem, npy, post_npy, scatter

MB = 2**20
GZIP = {"content-encoding": "gzip"}
# Decoders stop when the stack is full, and skip over a level in a few dozen bytes of it.
DEEP = b"[" * 400_000 + b"]" * 400_000


@pytest.fixture(scope="module")
def server(tmp_path_factory, roads):
    """Limits that can only be met by doing that much work, or writing that much, are set lower."""
    with closing(Launcher(tmp_path_factory.mktemp("limits"))) as launcher:
        roads.publish(launcher.models, "roads")
        server = launcher.server(
            max_upload_bytes=8 * MB, max_results=10**6, max_pieces=1000, max_jobs=2, max_answer_bytes=8 * MB
        )
        process = psutil.Process(server.child.pid)
        cap = process.memory_info().data + 600 * MB
        process.rlimit(resource.RLIMIT_DATA, (cap, cap))
        yield server
        roads.check(scatter(5), server.query("roads", scatter(5)))


@pytest.fixture
def within_a_second(server, long_form):
    """Of the server's own time, which a loaded machine does not stretch. The long form checks the clock."""

    @contextmanager
    def timed():
        process = psutil.Process(server.child.pid)
        clock, spent = time.monotonic(), sum(process.cpu_times()[:2])
        yield
        assert sum(process.cpu_times()[:2]) - spent < 1
        assert not long_form or time.monotonic() - clock < 1

    return timed


def chunks(megabytes):
    return (b" " * MB for _ in range(megabytes))


def query_text(**members):
    pairs = (b'"%b": %b' % (name.encode(), text) for name, text in members.items())
    return b'{"index": "roads", %b}' % b", ".join(pairs)


CASES = {
    "chunked query": lambda: ("/query", chunks(129), {}, "max_query_bytes"),
    "compressed query": lambda: ("/query", gzip.compress(bytes(140 * MB), 1), GZIP, "max_query_bytes"),
    "chunked upload": lambda: ("/index", chunks(9), {}, "max_upload_bytes"),
    "compressed upload": lambda: ("/index", gzip.compress(bytes(9 * MB)), GZIP, "max_upload_bytes"),
    "nested query": lambda: ("/query", query_text(points=b"[]", where=DEEP), {}, "nested"),
    "nested upload": lambda: ("/index", b'{"shapes": %b}' % DEEP, {}, "nested"),
    "options": lambda: (
        "/query",
        query_text(points=b"[]", where=b"[%b[]]" % (b"[]," * 10**7)),
        {},
        "options",
    ),
    "JSON points": lambda: (
        "/query",
        query_text(points=b"[%b[0,0]]" % (b"[0,0]," * 10**7)),
        {},
        "max_points",
    ),
    "npy points": lambda: (
        "/query",
        npy(np.zeros((10**7, 2), "i1")),
        NPY,
        "max_points",
    ),
    "Arrow points": lambda: ("/query", arrow(pa.table({"x": pa.nulls(10**8)})), ARROW, "max_points"),
    "exclude": lambda: (
        "/query",
        query_text(points=b"[]", exclude=b"[%b0]" % (b"0," * 10**7)),
        {},
        "max_results",
    ),
    "results": lambda: (
        "/query",
        query_text(points=json.dumps([[0, 0]] * 501).encode(), k=b"10000"),
        {},
        "max_results",
    ),
    "answer": lambda: (
        "/query",
        query_text(points=json.dumps([[0, 0]] * 1500).encode(), k=b"300"),
        {},
        "max_answer_bytes",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_body_past_a_limit_is_refused_by_name(server, within_a_second, case):
    path, content, headers, phrase = CASES[case]()
    with within_a_second():
        response = server.http.post(path, content=content, headers=headers)
    assert_problem(response, 413, "limit_exceeded", phrase)


@pytest.mark.parametrize("path", ["/query", "/index"])
def test_a_declared_length_past_the_limit_is_refused_before_the_body_is_sent(server, within_a_second, path):
    with server.connect() as connection, within_a_second():
        connection.sendall(f"POST {path} HTTP/1.1\r\nhost: localhost\r\ncontent-length: {2**40}\r\n\r\n".encode())
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


def test_an_endless_head_is_cut_off(server, within_a_second):
    with server.connect() as connection, within_a_second(), pytest.raises(ConnectionError):
        connection.sendall(b"GET /" + b"a" * 64 * MB)


def test_k_has_a_limit(server):
    assert_problem(server.query("roads", [[0, 0]], k=10_001), 422, "invalid_input", "10000")


def test_a_radius_that_finds_too_much_is_refused(server, within_a_second):
    with within_a_second():
        response = post_npy(server.http, np.zeros((200_000, 2)), index="roads", radius=1e9)
    assert_problem(response, 413, "limit_exceeded", "1,000,000")


def test_too_many_pieces_are_refused(server, within_a_second):
    line = {"type": "polyline", "points": [[x, x % 2] for x in range(1002)]}
    with within_a_second():
        assert_problem(server.upload("long", [line]), 413, "limit_exceeded", "max_pieces")
    file = "\n".join([json.dumps(line)] * 2)
    assert_problem(server.http.post("/index?format=jsonl&wait=true", content=file), 413, "limit_exceeded", "max_pieces")


def test_a_full_queue_refuses_uploads_until_there_is_room(server, roads, within_a_second):
    ids = [server.upload("queued", roads.records[:1], wait=False).json()["id"]]
    eventually(server.build_process).suspend()
    ids.append(server.upload("queued", roads.records[:1], wait=False).json()["id"])
    with within_a_second():
        refused = server.upload("queued", roads.records[:1])
    assert_problem(refused, 429, "too_many_jobs", "max_jobs")
    assert "retry-after" in refused.headers
    for id in reversed(ids):
        server.http.delete(f"/jobs/{id}")
    assert_problem(server.upload("queued", [{"type": "none"}]), 422, "invalid_input")


@pytest.mark.parametrize(("limit", "value"), [("build_memory", 40 * MB), ("build_timeout", 0.1)])
def test_a_build_past_its_limit_is_stopped(launch, roads, limit, value):
    server = launch.server(**{limit: value})
    assert_problem(server.upload("a", roads.records), 413, "limit_exceeded", limit)
    assert server.build_process() is None

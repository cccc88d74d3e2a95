"""Real servers, workers and Redis for tests. The `launch` fixture stops whatever it started."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress

import httpx
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from geocluster_service.settings import Settings

COMMAND = [sys.executable, "-m", "geocluster_service"]
# Long enough to compile the kernels on a loaded machine. Only a failing test waits it out.
PATIENCE = 600


def eventually(condition, seconds=PATIENCE):
    """Wait for `condition()` to be true, and return its value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} seconds"
        time.sleep(0.02)
    return value


def program(name):
    """The path of a program that a test needs. Without it the test is skipped, unless skips are forbidden."""
    if path := shutil.which(name):
        return path
    stop = pytest.fail if os.environ.get("GEOCLUSTER_NO_SKIPS") else pytest.skip
    return stop(f"{name} is not installed")


def environment(**settings):
    """This process's variables, with none of its server options and with `settings` as GEOCLUSTER_* ones."""
    options = {f"GEOCLUSTER_{name.upper()}" for name in Settings.__struct_fields__}
    inherited = {name: value for name, value in os.environ.items() if name not in options}
    return inherited | {f"GEOCLUSTER_{name.upper()}": str(value) for name, value in settings.items()}


def geocluster(*arguments, **settings):
    """Run a command to its end."""
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(command, env=environment(**settings), capture_output=True, text=True, timeout=PATIENCE)


def claim_oldest(jobs, attempts):
    return jobs.claim(attempts, lambda ready: next(iter(ready), None))


def is_gone(process):
    """An orphan can stay a zombie, where the first process of a container reaps nothing."""
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def build_process(parent_pid, job_id=""):
    """A process that is building for its parent, if any; with `job_id`, the one that builds that job."""
    for child in psutil.Process(parent_pid).children():
        with suppress(psutil.Error):
            command = " ".join(child.cmdline())
            if "geocluster_service.builds.process" in command and job_id in command:
                return child
    return None


class Process:
    """A child that can be killed and started again. Its output collects in `log`."""

    def __init__(self, command, log, env=None):
        self.command, self.log, self.env = command, log, env
        self.start()

    def start(self):
        with self.log.open("ab") as output:
            self._log_start = output.tell()
            self.child = subprocess.Popen(self.command, env=self.env, stdout=output, stderr=output)
        return self

    def stop(self, how=signal.SIGTERM):
        self.child.send_signal(how)
        return self.child.wait(PATIENCE)

    def kill(self):
        self.stop(signal.SIGKILL)

    def close(self):
        self.kill()

    @contextmanager
    def paused(self):
        self.child.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.child.send_signal(signal.SIGCONT)

    def assert_running(self):
        assert self.child.poll() is None, self.log.read_text()

    def events(self, message):
        """The log lines with this message since the last start."""
        lines = self.log.read_bytes()[self._log_start :].split(b"\n")[:-1]
        events = [json.loads(line) for line in lines if line.startswith(b"{")]
        return [event for event in events if event["message"] == message]

    def build_process(self, job_id=""):
        return build_process(self.child.pid, job_id)

    def memory(self):
        return psutil.Process(self.child.pid).memory_info().rss


class Server(Process):
    """`geocluster serve` on a free port. `http` is a client for it, once `ready()` has returned."""

    def __init__(self, models, log, command=COMMAND, **settings):
        self.models, self.http, self._key = models, None, settings.get("api_key")
        settings = {"models": models, "port": 0, "build_niceness": 0} | settings
        super().__init__([*command, "serve"], log, environment(**settings))

    def ready(self):
        self.url = eventually(lambda: self.assert_running() or self.events("listening"))[0]["url"]
        self.port = httpx.URL(self.url).port
        if self.http:
            self.http.close()
        self.http = self.client()
        eventually(lambda: self.http.get("/readyz").is_success)
        return self

    def close(self):
        self.kill()
        if self.http:
            self.http.close()

    def client(self):
        """Give each of many threads its own: httpx's pool can close a connection that another is using."""
        headers = {"authorization": f"Bearer {self._key}"} if self._key else {}
        # There is no TLS, and loading certificates takes longer than most tests.
        return httpx.Client(base_url=self.url, headers=headers, timeout=PATIENCE, trust_env=False, verify=False)

    def upload(self, name, shapes, wait=True, **options):
        body = {"name": name, "shapes": shapes, "effort": "quick"} | options
        return self.http.post("/index", params={"wait": wait}, json=body)

    def query(self, index, points, **options):
        points = points.tolist() if hasattr(points, "tolist") else points
        return self.http.post("/query", json={"index": index, "points": points} | options)

    def job(self, job_id):
        return self.http.get(f"/jobs/{job_id}").json()

    def ended(self, job_id):
        """Wait for a job to end, and return it."""
        return eventually(lambda: (job := self.job(job_id))["finished"] and job)

    def metric(self, name, **labels):
        """The sum of the samples with this name and these labels."""
        families = text_string_to_metric_families(self.http.get("/metrics").text)
        samples = [sample for family in families for sample in family.samples]
        return sum(s.value for s in samples if s.name == f"geocluster_{name}" and labels.items() <= s.labels.items())

    def connect(self):
        """A bare connection, for what an HTTP client would not send."""
        return socket.create_connection(("127.0.0.1", self.port), timeout=PATIENCE)


class Redis(Process):
    """A `redis-server` that saves nothing, so it comes back empty."""

    def __init__(self, log):
        # A Unix socket cannot lose its port to another test while Redis is down. Its path must be short.
        self._folder = tempfile.TemporaryDirectory()
        path = f"{self._folder.name}/redis"
        self.url = f"unix://{path}"
        super().__init__([program("redis-server"), "--port", "0", "--unixsocket", path, "--save", ""], log)

    def close(self):
        self.kill()
        self._folder.cleanup()


class Launcher:
    """Starts processes that share one models folder."""

    def __init__(self, folder):
        self.folder, self.models = folder, folder / "models"
        self._started = []

    def server(self, **settings):
        return self._add(Server(self.models, self._log("server"), **settings)).ready()

    def worker(self, **settings):
        variables = environment(models=self.models, build_niceness=0, **settings)
        return self.process([*COMMAND, "worker"], "worker", variables)

    def redis(self):
        program("redis-server")
        return self._add(Redis(self._log("redis")))

    def process(self, command, name, env=None):
        return self._add(Process(command, self._log(name), env))

    def reserve_port(self):
        """A port that stays this test's, even while its server is dead. A bound socket holds it."""
        holder = self._add(socket.socket())
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        return holder.getsockname()[1]

    def close(self):
        for process in self._started:
            process.close()

    def _log(self, name):
        return self.folder / f"{name}-{len(self._started)}.log"

    def _add(self, process):
        self._started.append(process)
        return process

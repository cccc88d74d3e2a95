"""Running the application on uvicorn."""

import gc
import os
import signal
import socket
import subprocess
import sys
from types import FrameType
from typing import cast, override

import uvicorn

from geocluster_core.errors import DeviceError, InputError
from geocluster_core.runtime.devices import checked_device, only_gpu
from geocluster_core.shapes.families import load_families
from geocluster_service import logs
from geocluster_service.http.connections import KEEP_ALIVE_SECONDS, raise_file_limit
from geocluster_service.http.protocol import Protocol
from geocluster_service.service import Service
from geocluster_service.settings import Settings
from geocluster_service.web.app import create_app
from geocluster_service.web.origins import allowed_origins

BACKLOG = 2048
# uvicorn ticks ten times a second.
TICKS_PER_SWEEP = 5


class Server(uvicorn.Server):
    def __init__(self, service: Service) -> None:
        config = uvicorn.Config(
            create_app(service),
            loop="uvloop",
            http=cast(type[Protocol], service.connections.protocol),
            ws="none",
            lifespan="on",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            backlog=BACKLOG,
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=service.settings.drain_timeout,
        )
        super().__init__(config)
        self._service = service

    @override
    async def on_tick(self, counter: int) -> bool:
        """Whether to stop. A lost GPU stays lost until the process ends, and not every supervisor reads `/healthz`."""
        if counter % TICKS_PER_SWEEP == 0:
            self._service.connections.sweep()
        self._service.draining |= self._service.gpu_lost
        return await super().on_tick(counter) or self._service.gpu_lost

    @override
    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        self._service.draining = True
        super().handle_exit(sig, frame)


def listen(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        return socket.create_server((settings.host, settings.port), family=family, backlog=BACKLOG)
    except OSError as error:
        raise InputError(f"cannot listen on {settings.host} port {settings.port}: {error.strerror}") from None


def add_demo(service: Service) -> None:
    settings = service.settings
    if service.store.has("default") or any(job.index == "default" for job in service.jobs.pending()):
        logs.log.info("there is an index named default already, so no demo is generated")
        return
    logs.log.info("building the demo index; the first time, this also compiles the kernels")
    command = [sys.executable, "-P", "-m", "geocluster_service.demo", settings.models, settings.build_device]
    if subprocess.call(command, env=os.environ | only_gpu(settings.device)):
        raise InputError("the demo index could not be built")


def tune_interpreter() -> None:
    # After each of its system calls, the event loop waits this long for a busy thread to give up the GIL.
    sys.setswitchinterval(0.0005)
    # The collector need not scan what has been imported, nor run for the short-lived tuples of every batch.
    gc.freeze()
    gc.set_threshold(20_000)


def serve(settings: Settings) -> None:
    """Serve until SIGTERM, SIGINT or the loss of the GPU, then finish the requests in flight."""
    logs.configure(settings.log_level)
    raise_file_limit()
    allowed_origins(settings)
    checked_device(settings.device)
    load_families(settings.families)
    service = Service(settings)
    service.store.folder.mkdir(parents=True, exist_ok=True)
    with listen(settings) as listener:
        if settings.demo:
            add_demo(service)
        host, port = listener.getsockname()[:2]
        logs.log.info("listening", extra={"url": f"http://{f'[{host}]' if ':' in host else host}:{port}"})
        tune_interpreter()
        # uvicorn raises the signal again once it has drained, which would pass for a crash.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        Server(service).run([listener])
    if service.gpu_lost:
        raise DeviceError("the GPU is lost, so the server has stopped; start it again")

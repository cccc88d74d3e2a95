"""Logs as one JSON object a line, on standard error."""

import logging
from datetime import UTC, datetime
from typing import override

import orjson

log = logging.getLogger("geocluster")

BUILT_IN = {*vars(logging.makeLogRecord({})), "color_message", "message"}


class JsonFormatter(logging.Formatter):
    """Whatever is passed as `extra` becomes members of the line."""

    @override
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            **{name: value for name, value in vars(record).items() if name not in BUILT_IN},
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return orjson.dumps(line, default=str).decode()


def configure(level: str) -> None:
    """Log our own messages from `level` up, and the warnings of libraries."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    log.setLevel(level.upper())

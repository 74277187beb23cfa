"""The service's log: one JSON object to a line."""

import json
import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

from ..text import shown

log = logging.getLogger("sva_bluesky.queueserver")


def log_event(event: str, message: str, level: int = logging.INFO, **facts: Any) -> None:
    """`event` is a word to filter by."""
    log.log(level, "%s", message, extra={"event": event, "facts": facts})


def where(position: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} {shown(value)}" for name, value in position.items())


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "event": getattr(record, "event", record.module),
            "message": record.getMessage(),
            **getattr(record, "facts", {}),
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line, default=str)


@contextmanager
def logging_to(handler: logging.Handler) -> Iterator[None]:
    """All that the package logs within the block."""
    package = logging.getLogger("sva_bluesky")
    level = package.level
    handler.setFormatter(JsonLines())
    package.setLevel(logging.INFO)
    package.addHandler(handler)
    try:
        yield
    finally:
        package.removeHandler(handler)
        package.setLevel(level)
        handler.close()

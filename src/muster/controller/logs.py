"""The controller's log, in logfmt or JSON: one line of fields for each thing that happens."""

import json
import logging
import re
from datetime import UTC, datetime

from muster.api.k8s.meta import Object

log = logging.getLogger(__name__)

_PLAIN = re.compile(r"[\w./:+-]+", re.ASCII)


def log_event(job: Object, reason: str, text: str, *, warning: bool = False, **more: str) -> None:
    meta = job.metadata
    fields = {"kind": job.KIND, "job": f"{meta.namespace}/{meta.name}", "uid": meta.uid}
    extra = {"fields": fields | more | {"reason": reason}}
    log.log(logging.WARNING if warning else logging.INFO, "%s", text, extra=extra)


class _Formatter(logging.Formatter):
    """Values are quoted, so that nothing that a user or a pod wrote can pass for a line."""

    def __init__(self, *, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        all_fields = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            **getattr(record, "fields", {}),
            "msg": record.getMessage(),
            "error": self.formatException(record.exc_info) if record.exc_info else "",
        }
        fields = {key: value for key, value in all_fields.items() if value}
        if self._as_json:
            return json.dumps(fields)
        return " ".join(f"{key}={_quoted(value)}" for key, value in fields.items())


def start(*, as_json: bool) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(as_json=as_json))
    logging.basicConfig(level=logging.INFO, handlers=[handler], force=True)
    logging.captureWarnings(capture=True)


def _quoted(value: str) -> str:
    return value if _PLAIN.fullmatch(value) else json.dumps(value)

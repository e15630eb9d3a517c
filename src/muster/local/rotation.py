"""Rotating the logs of the cluster's own processes, with the same limits as a container's log."""

import logging
import os
import sys
import threading
from logging.handlers import RotatingFileHandler
from pathlib import Path
from typing import IO

from muster.local.layout import write_private
from muster.local.node.shim import MOST_PARTS, PART_SIZE

_LONGEST_LINE = 2**16


class RotatingLog(RotatingFileHandler):
    """`NAME.log` has the latest lines, `NAME.log.1` those before, and so on."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, "a", PART_SIZE, MOST_PARTS - 1, "utf-8", errors="surrogateescape")


class OwnLog(RotatingLog):
    """The log of this process.

    Its stdout and stderr follow each rotation, to keep a crash's trace.
    """

    def doRollover(self) -> None:  # noqa: N802
        super().doRollover()
        assert self.stream is not None
        for output in (sys.stdout, sys.stderr):
            os.dup2(self.stream.fileno(), output.fileno())


def clear(log: Path) -> None:
    write_private(log, "")
    for part in log.parent.glob(f"{log.name}.*"):
        part.unlink()


def copy(output: IO[bytes], log: Path) -> threading.Thread:
    """Append a program's output to its log, on a thread that ends when the output does."""
    handler = RotatingLog(log)
    handler.terminator = ""

    def work() -> None:
        with output:
            while line := output.readline(_LONGEST_LINE):
                text = line.decode(errors="surrogateescape")
                handler.handle(logging.makeLogRecord({"msg": text}))
        handler.close()

    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    return thread

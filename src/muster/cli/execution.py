"""Running a command.

An expected failure becomes one message and an exit code, with no traceback.
"""

import asyncio
import io
import logging
import math
import os
import signal
import sys
import time
from collections.abc import Coroutine
from typing import Any

from muster.api.errors import BadField
from muster.cli.errors import CommandError
from muster.cli.terminal import print_error, warn
from muster.kube.errors import KubeError
from muster.local.errors import LocalClusterError

FAILED = 1
INTERRUPTED = 128 + signal.SIGINT
PIPE_CLOSED = 128 + signal.SIGPIPE


class _Warnings(logging.Handler):
    """Prints logged warnings, at most one in `QUIET_FOR` seconds.

    In an outage all watches fail at once, and one warning says enough.
    """

    QUIET_FOR = 10.0
    _last = -math.inf

    def emit(self, record: logging.LogRecord) -> None:
        if time.monotonic() - self._last > self.QUIET_FOR:
            self._last = time.monotonic()
            warn(record.getMessage())


def execute(command: Coroutine[Any, Any, int]) -> int:
    logging.getLogger().addHandler(_Warnings())
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a locale may lack a name's letters
    try:
        code = asyncio.run(command)
        sys.stdout.flush()
    except (CommandError, BadField, KubeError, LocalClusterError) as error:
        print_error(str(error))
        return FAILED
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        # Python flushes once more as it exits, and would complain of the pipe then.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except OSError as error:
        print_error(": ".join(map(str, filter(None, (error.filename, error.strerror or error)))))
        return FAILED
    return code

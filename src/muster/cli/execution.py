"""Running a command to its exit code, with one message and no traceback if it fails."""

import asyncio
import os
import signal
import sys
from collections.abc import Coroutine
from typing import Any

from muster.cli.errors import Refusal
from muster.cli.terminal import complain
from muster.formats.objects import BadField
from muster.kube.errors import KubeError
from muster.local.errors import LocalClusterError

FAILED = 1
INTERRUPTED = 128 + signal.SIGINT
PIPE_CLOSED = 128 + signal.SIGPIPE


def execute(command: Coroutine[Any, Any, int]) -> int:
    try:
        code = asyncio.run(command)
        sys.stdout.flush()
    except (Refusal, BadField, KubeError, LocalClusterError) as error:
        complain(str(error))
        return FAILED
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        # Python flushes once more as it exits, and would complain of the pipe then.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except OSError as error:
        complain(": ".join(filter(None, (error.filename, error.strerror or str(error)))))
        return FAILED
    return code

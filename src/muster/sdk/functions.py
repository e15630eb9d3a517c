"""Packing a function for `runner.py`, and unpacking what it writes."""

import functools
import io
import json
import linecache
import marshal
import pickle
import sys
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from types import CodeType
from typing import Any

import cloudpickle

from muster import keys
from muster.api.logs import result
from muster.cli.submit.flags import Flags
from muster.cli.submit.request import FILES, Request
from muster.sdk import runner
from muster.sdk.errors import ImageMismatch, JobFailed, MusterError, RemoteTraceback

_RUNNER = "run-function.py"


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Keeps the file names and the lines of the code that it sends, for the job's tracebacks."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.sources: dict[str, dict[int, str]] = {}

    def reducer_override(self, value: object) -> Any:
        if not isinstance(value, CodeType):
            return super().reducer_override(value)
        self._note_lines(value)
        return marshal.loads, (marshal.dumps(value),)

    def _note_lines(self, code: CodeType) -> None:
        lines = self.sources.setdefault(code.co_filename, {})
        lines |= {n: linecache.getline(code.co_filename, n) for *_, n in code.co_lines() if n}
        for inner in code.co_consts:
            if isinstance(inner, CodeType):
                self._note_lines(inner)


def interpreter(*, local: bool) -> str:
    return sys.executable if local else "python3"


def search_path(*, local: bool) -> list[str]:
    """The local cluster has the caller's files, so a job can import all that the caller can."""
    return [str(Path(each).absolute()) for each in sys.path] if local else []


def request_for(
    function: Callable[..., object], arguments: Sequence[object], flags: Flags, *, local: bool
) -> Request:
    pickler = _Pickler(call := io.BytesIO())
    try:
        pickler.dump((function, arguments))
    except Exception as error:
        raise MusterError(
            f"the function or its arguments cannot be pickled: {error}. Open files, connections"
            " and locks inside the function."
        ) from error
    settings = {
        "python": ".".join(map(str, sys.version_info[:2])),
        "path": search_path(local=local),
        "sources": pickler.sources,
        "mark": result.MARK.decode(),
        "width": result.LONGEST_LINE - 96,
        "largest": result.LARGEST,
        "always_kept": result.ALWAYS_KEPT,
    }
    files = {
        _RUNNER: Path(runner.__file__).read_bytes(),
        runner.LIBRARIES: _libraries(),
        runner.SETTINGS: json.dumps(settings).encode(),
        runner.CALL: call.getvalue(),
    }
    return Request(
        [interpreter(local=local), f"{FILES}/{_RUNNER}"],
        flags,
        files=files,
        annotations={keys.KEEP_LOGS: "true"},
        title=getattr(getattr(function, "func", function), "__name__", type(function).__name__),
    )


@functools.cache
def _libraries() -> bytes:
    """Only the same version of cloudpickle can load its pickles, so ours goes along."""
    folder, packed = Path(cloudpickle.__file__).parent, io.BytesIO()
    with zipfile.ZipFile(packed, "w", strict_timestamps=False) as archive:
        for source in sorted(folder.glob("*.py")):
            archive.write(source, source.relative_to(folder.parent))
    return packed.getvalue()


def outcome(packed: bytes, who: str) -> Any:
    """Return what the function returned, or raise what it raised."""
    kind, text, pickled = runner.unpack(packed)
    if kind == runner.RAISED:
        raise _exception(pickled, who, text) from RemoteTraceback(f"in {who}:\n{text.rstrip()}")
    if kind != runner.RETURNED:
        raise (ImageMismatch if kind == runner.MISMATCH else JobFailed)(f"{who}: {text}")
    try:
        return pickle.loads(pickled)
    except Exception as error:
        raise MusterError(
            f"the result of {who} cannot be loaded here: {error!r}. Install the image's packages"
            " here too, or return plain values."
        ) from error


def _exception(pickled: bytes, who: str, traceback: str) -> Exception:
    try:
        error: Exception = pickle.loads(pickled)
    except Exception:  # it was not sent, or its class is not to be had here
        return JobFailed(f"{who} raised {traceback.rstrip().splitlines()[-1]}")
    return error

"""Many containers' logs on one standard output. The job's bytes are passed on as they are."""

import re
import sys
import time

import typer

from muster.api.logs import result
from muster.cli.terminal import printable

LONGEST_BUFFERED = 2**16
_COLOURS = ("cyan", "magenta", "green", "yellow", "blue")
# A carriage return ends a line too, so that a progress bar moves.
_LINE = re.compile(rb"[^\r\n]*(?:\r?\n|\r(?=.))", re.DOTALL)


class Output:
    def __init__(self) -> None:
        self.last_write = time.monotonic()
        self._terminal = sys.stdout.isatty()
        self._labels: dict[str, bytes] = {"": b""}
        self._mid_line: Writer | None = None  # who wrote last, if it did not end the line
        self._on_a_new_line = True  # not so after a carriage return, though that ends a line

    def writer(self, label: str) -> "Writer":
        if label not in self._labels:
            prefix = f"[{printable(label)}]"
            if self._terminal:
                prefix = typer.style(prefix, fg=_COLOURS[(len(self._labels) - 1) % len(_COLOURS)])
            self._labels[label] = f"{prefix} ".encode()
        return Writer(self, self._labels[label])

    def put(self, writer: "Writer", data: bytes) -> None:
        if self._mid_line is not writer:
            data = b"\n" * (self._mid_line is not None) + writer.prefix + data
        self._mid_line = None if data.endswith((b"\n", b"\r")) else writer
        self._on_a_new_line = data.endswith(b"\n")
        sys.stdout.buffer.write(data)

    def flush(self) -> None:
        sys.stdout.buffer.flush()
        self.last_write = time.monotonic()

    def end_line(self) -> None:
        """On a terminal, end the current line, so that muster's next message starts its own."""
        if self._terminal and not self._on_a_new_line:
            self._mid_line, self._on_a_new_line = None, True
            sys.stdout.buffer.write(b"\n")


class Writer:
    """Writes one container's log. With a prefix it shares the output, so it writes whole lines."""

    def __init__(self, output: Output, prefix: bytes) -> None:
        self.prefix = prefix
        self._output = output
        self._buffer = self._maybe_result = b""

    def write(self, data: bytes) -> None:
        data, self._maybe_result = result.split_unfinished(self._maybe_result + data)
        data, end = self._buffer + data, 0
        while self.prefix and (line := _LINE.match(data, end)):
            self._output.put(self, line[0])
            end = line.end()
        self._buffer = data[end:]
        if self._buffer and (not self.prefix or len(self._buffer) > LONGEST_BUFFERED):
            self._output.put(self, self._buffer)
            self._buffer = b""
        if data:
            self._output.flush()

    def close(self) -> None:
        if self._buffer:
            self.write(b"\n")

"""Calls a pickled function in a job, and writes its outcome to the log.

It is sent with the function and runs under the image's Python, so it needs only the standard
library, and parses in versions older than muster's own.
"""

from __future__ import annotations

import base64
import json
import linecache
import os
import pickle
import sys
import traceback
import zlib
from pathlib import Path
from typing import Any

RETURNED, RAISED, MISMATCH, UNSENDABLE = "returned", "raised", "mismatch", "unsendable"
SETTINGS, CALL, LIBRARIES = "settings.json", "call.pickle", "libraries.zip"
LONGEST_TRACEBACK = 8000


def call(folder: Path, settings: dict[str, Any]) -> tuple[str, str, bytes]:
    """What happened, in a word and in a text, and the pickled value or exception."""
    ours, theirs = ".".join(map(str, sys.version_info[:2])), settings["python"]
    if ours != theirs:
        remedy = f"use an image with Python {theirs}, or submit a command"
        return (
            MISMATCH,
            f"the function is for Python {theirs}, and the image has {ours}; {remedy}",
            b"",
        )
    sys.path[:1] = [str(folder / LIBRARIES), str(Path.cwd()), *settings["path"]]
    import cloudpickle

    try:
        function, arguments = pickle.loads((folder / CALL).read_bytes())
    except Exception as error:
        remedy = "install what it needs in the image, in your versions, or send it with workdir="
        return MISMATCH, f"the image cannot load the function: {error!r}; {remedy}", b""
    for file, sent in settings["sources"].items():
        lines = [sent.get(str(n), "\n") for n in range(1, max(map(int, sent), default=0) + 1)]
        linecache.cache[file] = (0, None, lines, file)  # with no time, it is never read again
    try:
        value = function(*arguments)
    except SystemExit as stop:
        if stop.code:
            raise
        value = None
    except Exception as error:
        text = traceback.format_exc()[-LONGEST_TRACEBACK:]
        try:
            pickled = cloudpickle.dumps(error)
        except Exception:
            pickled = b""
        return RAISED, text, pickled if len(pickled) <= settings["always_kept"] // 2 else b""
    try:
        return RETURNED, "", cloudpickle.dumps(value)
    except Exception as error:
        return UNSENDABLE, f"the function's result cannot be pickled: {error!r}", b""


def pack(kind: str, text: str, pickled: bytes = b"") -> bytes:
    return zlib.compress(json.dumps([kind, text]).encode() + b"\n" + pickled)


def unpack(packed: bytes) -> tuple[str, str, bytes]:
    head, _, pickled = zlib.decompress(packed).partition(b"\n")
    kind, text = json.loads(head)
    return kind, text, pickled


def main() -> None:
    folder, log = Path(__file__).parent, os.dup(1)  # the function may redirect its output
    settings = json.loads((folder / SETTINGS).read_bytes())
    kind, text, pickled = call(folder, settings)
    packed = pack(kind, text, pickled)
    if len(packed) > settings["largest"]:
        kind, text = (
            UNSENDABLE,
            (
                f"the function's result has {len(packed) // 1024} KiB when compressed, and may have"
                f" {settings['largest'] // 1024} KiB; save it on a volume, and return its path"
            ),
        )
        packed = pack(kind, text)
    if text:
        print(text.rstrip(), file=sys.stderr)
    for stream in (sys.stdout, sys.stderr):
        if not stream.closed:
            stream.flush()
    encoded, width = base64.b64encode(packed), settings["width"]
    lines = [encoded[start : start + width] for start in range(0, len(encoded), width)]
    for number, line in enumerate(lines, 1):
        os.write(log, b"%s%d/%d %s\n" % (settings["mark"].encode(), number, len(lines), line))
    sys.exit(kind != RETURNED)


if __name__ == "__main__":
    main()

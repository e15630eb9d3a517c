"""A kubelet that cannot read a log says so with status 200, in place of the log."""

from types import SimpleNamespace

import pytest

from muster.cli.follow.cursor import Cursor
from muster.controller.log_keeping.stream import log_chunks
from muster.kube.errors import NotFound

ERRORS = [
    b"unable to retrieve container logs for containerd://858a0b",
    b'failed to try resolving symlinks in path "/var/log/pods/a/b/0.log": no such file',
]
STAMP = b"2030-01-02T03:04:05.000000000Z "


async def read(text):
    async def chunks(*_):
        for start in range(0, len(text), 7):
            yield text[start : start + 7]

    log = SimpleNamespace(namespace="lab", pod="p", container="main", ended_at=None)
    client, run = SimpleNamespace(chunks=chunks), SimpleNamespace(log=log, previous=False)
    return b"".join([chunk async for chunk in log_chunks(client, run)])


@pytest.mark.parametrize("error", ERRORS)
async def test_the_error_is_not_kept_as_the_log(error):
    with pytest.raises(NotFound):
        await read(error)
    for log in (b"", STAMP + error, error + b"\n"):
        assert await read(log) == log


@pytest.mark.parametrize("error", ERRORS)
def test_the_error_is_not_printed_as_the_programs(error):
    cursor = Cursor()
    assert cursor.feed(STAMP + b"one\n" + error) == b"one\n"
    cursor.rewind()
    assert cursor.feed(error) == b""
    cursor.rewind()
    assert cursor.feed(STAMP + b"one\n" + STAMP + error) == error

import io
import re
from contextlib import aclosing
from pathlib import Path

import pytest

from muster.kube.resource import PODS
from muster.local.node.logs import CHUNK, LogReader
from muster.local.node.shim import STAMP_WIDTH, Log
from tests.local.harness import FOR_EVER, Pods, container, kubectl

LONG = b"x" * (3 * CHUNK)


def written(*writes: bytes) -> io.BytesIO:
    log = Log(file := io.BytesIO())
    for data in writes:
        log.write(data)
    return io.BytesIO(file.getvalue())


def everything(reader: LogReader) -> bytes:
    return b"".join(iter(reader.read, None))


@pytest.mark.parametrize(
    "writes",
    [[], [b"a\nb\n"], [b"a", b"b\nc"], [b"\n", b"\n\n"], [b"1%\r", b"2%\r\xff"], [LONG, b"\nb\n"]],
)
def test_output_comes_back_exactly(writes):
    assert everything(LogReader(written(*writes))) == b"".join(writes)


@pytest.mark.parametrize(
    ("output", "lines", "tail"),
    [
        (b"a\nb\nc\n", 2, b"b\nc\n"),
        (b"a\nb\nc", 1, b"c"),
        (b"a\nb\n", 2, b"a\nb\n"),
        (b"a\nb\n", 9, b"a\nb\n"),
        (b"a\nb\n", 0, b""),
        (b"", 0, b""),
        pytest.param(b"a\n" + LONG + b"\nc\n", 2, LONG + b"\nc\n", id="long"),
    ],
)
def test_tail(output, lines, tail):
    reader = LogReader(written(output) if output else written())
    reader.keep_last(lines)
    assert everything(reader) == tail


def test_since():
    log = b"2030-01-01T00:00:01.900000000Z old\n2030-01-01T00:00:02.000000000Z new\n"
    assert everything(LogReader(io.BytesIO(log), since="2030-01-01T00:00:02")) == b"new\n"


def test_a_half_written_stamp_is_left_for_later():
    whole = written(b"line\n").getvalue()
    reader = LogReader(file := io.BytesIO(whole[: STAMP_WIDTH - 5]))
    assert reader.read() is None
    file.write(whole)
    file.seek(0)
    assert reader.read() == b"line\n"


async def test_following(pods: Pods, tmp_path: Path):
    script = "echo one; until [ -e go ]; do sleep 0.01; done; echo two >&2; printf three"
    name = await pods.create(container(script, workingDir=str(tmp_path)))
    await pods.says(name, "one")
    path = PODS.path(pods.namespace, name, "log")
    async with aclosing(pods.client.lines(path, {"follow": "true"}, 30)) as lines:
        assert await anext(lines) == b"one"
        (tmp_path / "go").touch()
        assert [line async for line in lines] == [b"two", b"three"]


async def test_kubectl_logs(pods: Pods, programs: Path, shared_home: Path):
    name = await pods.create(container("seq 100000"), container("echo other", "other"))
    await pods.ended(name)

    def logs(*options: str) -> str:
        done = kubectl(programs, shared_home, "-n", pods.namespace, "logs", name, *options)
        return done.stdout or done.stderr

    assert logs("-f", "-c", "main").split() == [str(n) for n in range(1, 100001)]
    assert logs("-c", "main", "--tail=2", "--since=1h") == "99999\n100000\n"
    assert logs("-c", "main", "--limit-bytes=3") == "1\n2"
    assert re.fullmatch(r"[\d-]{10}T[\d:.]{18}Z other\n", logs("-c", "other", "--timestamps"))
    assert "previous terminated container" in logs("-c", "main", "--previous")


async def test_kubectl_exec_says_why_not(pods: Pods, programs: Path, shared_home: Path):
    await pods.says(name := await pods.create(container(FOR_EVER)), "up")
    done = kubectl(programs, shared_home, "-n", pods.namespace, "exec", name, "--", "true")
    assert "the local cluster has no exec" in done.stderr

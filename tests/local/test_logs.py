import re
from contextlib import aclosing, closing
from pathlib import Path

import pytest

from muster.kube.resource import PODS
from muster.local.node import shim
from muster.local.node.logs import CHUNK, GAP, LogReader
from muster.local.node.shim import MOST_PARTS, STAMP_WIDTH, Log
from tests.local.harness import Pods, container, kubectl

LONG = b"x" * (3 * CHUNK)


@pytest.fixture
def path(tmp_path: Path) -> Path:
    return tmp_path / "0.log"


@pytest.fixture(params=[2**30, 1], ids=["in one part", "in many"])
def written(path: Path, request: pytest.FixtureRequest):
    def write(*writes: bytes) -> Path:
        with closing(Log(path, request.param)) as log:
            for data in writes:
                log.write(data)
        return path

    return write


def so_far(reader: LogReader) -> bytes:
    return b"".join(iter(reader.read, None))


def everything(path: Path, tail: int | None = None, **options) -> bytes:
    with closing(LogReader(path, **options)) as reader:
        if tail is not None:
            reader.keep_last(tail)
        return so_far(reader)


@pytest.mark.parametrize(
    "writes",
    [[], [b"a\nb\n"], [b"a", b"b\nc"], [b"\n", b"\n\n"], [b"1%\r", b"2%\r\xff"], [LONG, b"\nb\n"]],
)
def test_output_comes_back_exactly(written, writes):
    assert everything(written(*writes)) == b"".join(writes)


def test_a_line_has_one_time_however_many_parts_it_spans(written):
    stamped = everything(written(b"a", b"b", b"c\nd", b"e\n"), timestamps=True)
    assert [line[STAMP_WIDTH:] for line in stamped.splitlines()] == [b"abc", b"de"]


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
def test_tail(written, output, lines, tail):
    size = 1 if len(output) < CHUNK else 2 * CHUNK
    writes = (output[start : start + size] for start in range(0, len(output), size))
    assert everything(written(*writes), lines) == tail


def test_since(path: Path):
    path.write_bytes(b"2030-01-01T00:00:01.900000000Z old\n2030-01-01T00:00:01.950000000Z ol")
    later = b"2030-01-01T00:00:02.000000000Z d\n2030-01-01T00:00:02.000000000Z new\n"
    shim.part_of(path, 1).write_bytes(later)
    assert everything(path, since="2030-01-01T00:00:02") == b"new\n"


def test_a_half_written_stamp_is_left_for_later(path: Path):
    whole = b"2030-01-01T00:00:01.900000000Z line\n"
    path.write_bytes(whole + whole[: STAMP_WIDTH - 5])
    with closing(LogReader(path)) as reader:
        assert so_far(reader) == b"line\n"
        path.write_bytes(whole * 2)
        assert so_far(reader) == b"line\n"


def test_a_log_that_was_never_rotated_is_read_whole(path: Path):
    line = b"x" * 2**20 + b"\n"
    path.write_bytes((b"2030-01-01T00:00:01.900000000Z " + line) * 60)
    assert everything(path) == line * 60


def test_a_line_without_end_is_rotated_too(path: Path):
    with closing(Log(path, 1000)) as log:
        for _ in range(5000):
            log.write(b"50%\r")
            assert log.trim()
    assert sum(part.stat().st_size for part in path.parent.iterdir()) < 1200 * MOST_PARTS
    assert everything(path).endswith(b"50%\r" * 1000)


def test_a_reader_is_waited_for_but_not_for_ever(path: Path, monkeypatch: pytest.MonkeyPatch):
    with closing(Log(path, 1)) as log, closing(LogReader(path)) as reader:
        for number in range(MOST_PARTS + 1):
            assert log.trim()
            log.write(b"%d\n" % number)
        assert not log.trim()
        assert so_far(reader) == b"0\n1\n2\n3\n4\n5\n"
        assert log.trim()

        monkeypatch.setattr(shim, "READER_PATIENCE", 0)
        for letter in b"abcdefg":
            log.write(b"%c\n" % letter)
            assert log.trim()
        assert so_far(reader) == GAP + b"c\nd\ne\nf\ng\n"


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


async def test_kubectl_exec_and_attach(pods: Pods, programs: Path, shared_home: Path):
    script = "echo up; read line; echo got $line; test -t 0 && echo from a terminal"
    await pods.says(name := await pods.create(container(script, stdin=True, tty=True)), "up\r")

    def run(verb: str, *words: str, **options):
        return kubectl(programs, shared_home, "-n", pods.namespace, verb, name, *words, **options)

    done = run("exec", "--", "sh", "-c", "uname -n; exit 3")
    assert (done.returncode, done.stdout) == (3, f"{name}\n")
    assert "the local cluster has no port-forward" in run("port-forward", ":80").stderr
    assert "got this\nfrom a terminal" in run("attach", "-i", stdin="this\n").stdout

"""Cutting logs down to their ends, and the bounds on what etcd holds."""

import base64
import random
import zlib

import msgspec
import pytest

from muster.api.k8s.meta import Meta, OwnerReference, moment, reader
from muster.api.logs import kept_log, retention
from muster.api.logs.container_log import KEPT_PER_RUN, ContainerLog, last_bytes
from muster.api.logs.kept_log import KeptLog
from muster.controller.log_keeping.stream import Tail

STAMP = b"2030-01-31T18:00:00.000000000Z "


def stamped(*lines):
    return b"".join(STAMP + line + b"\n" for line in lines)


def log(rank=0, text=b"", **fields):
    where = {"namespace": "lab", "job_uid": "j", "attempt": 1, "container": "main"}
    pod = {"rank": str(rank), "pod": f"train-{rank}", "pod_uid": f"uid-{rank}"}
    return ContainerLog(**where | pod | fields, text=text)


def stored(data):
    made = kept_log.manifest("lab", OwnerReference("batch/v1", "Job", "train", "j"), 1, data)
    return reader(KeptLog)(msgspec.json.encode(made))


@pytest.mark.parametrize(
    ("text", "most", "expected"),
    [
        (stamped(b"a", b"b"), 66, stamped(b"a", b"b")),
        (stamped(b"a", b"b"), 65, stamped(b"b")),
        (stamped(b"a", b"b"), 33, stamped(b"b")),
        (stamped(b"a", b"b"), 0, b""),
        (stamped(b"1%\r" * 100 + b"done"), 100, stamped((b"1%\r" * 100 + b"done")[-68:])),
    ],
    ids=["all fits", "a byte too long", "one line fits", "nothing fits", "a progress bar"],
)
def test_the_end_is_whole_lines_or_the_end_of_a_long_one(text, most, expected):
    assert last_bytes(text, most) == expected


@pytest.mark.parametrize("seed", range(20))
def test_a_stream_is_cut_to_an_end_of_it(seed):
    chance = random.Random(seed)
    text = stamped(*(b"x" * chance.choice((0, 5, 80, 3000)) + b"%d" % n for n in range(50)))
    tail, size = Tail(1000), chance.randint(1, 4000)
    for start in range(0, len(text), size):
        tail.add(text[start : start + size])
    kept = tail.text()
    assert (kept.startswith(STAMP), text.endswith(kept[len(STAMP) :]), tail.cut) == (True,) * 3
    assert 700 < len(kept) <= 1000


@pytest.mark.parametrize(("lines", "expected"), [(0, b""), (1, b"c\n"), (2, b"b\nc\n")])
def test_the_last_lines(lines, expected):
    assert log(text=stamped(b"a", b"b", b"c")).last_lines(lines).plain() == expected


def test_a_gang_of_1000_fits_even_if_nothing_compresses_and_its_first_failure_is_spared():
    chance = random.Random(0)

    def noise(size):
        return stamped(*(chance.randbytes(80).replace(b"\n", b"") for _ in range(size // 112)))

    logs = [
        log(rank, noise(2000), exit_code=1, ended_at=101.0, pod_uid=chance.randbytes(18).hex())
        for rank in range(1000)
    ]
    logs[700] = log(700, noise(KEPT_PER_RUN), exit_code=139, ended_at=101.0)
    data = kept_log.pack(logs)
    kept = {each.id: each for each in stored(data).logs()}
    assert (len(data) <= kept_log.PER_ATTEMPT, len(kept)) == (True, 1000)
    assert kept[logs[700].id] == logs[700]
    assert all(each.text.endswith(kept[each.id].text) for each in logs)
    assert min(len(each.text) for each in kept.values()) > 200


def test_a_final_log_is_never_replaced_and_any_other_is():
    final, partial = log(0, stamped(b"a"), final=True), log(1, stamped(b"a"))
    later = [log(rank, stamped(b"a", b"b"), final=True) for rank in range(3)]
    assert kept_log.merged([final, partial], later) == [final, *later[1:]]


@pytest.mark.parametrize(
    "data",
    [
        "not base64 é",
        base64.b64encode(b"not zlib").decode(),
        base64.b64encode(zlib.compress(bytes(2**24))).decode(),
        kept_log.pack([log(job_uid="another"), log(namespace="another")]),
    ],
    ids=["base64", "zlib", "too large", "not its own"],
)
def test_a_damaged_object_has_no_logs(data):
    assert stored(data).logs() == []


def test_the_namespace_with_the_most_loses_its_oldest():
    def kept(namespace, attempt, age):
        size = {"muster/kept-bytes": str(9 * 1024)}
        meta = Meta(f"j-{attempt}", namespace, creation_timestamp=moment(-age), annotations=size)
        return KeptLog(metadata=meta)

    small = kept("small", 1, 100)
    large = [kept("large", attempt, 0) for attempt in (11, 10, 9, 8)]
    assert retention.excess([small, *large], 50 * 1024) == []
    assert retention.excess([small, *large], 30 * 1024) == [large[3], large[2]]

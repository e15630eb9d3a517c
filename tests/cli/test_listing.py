"""Choosing the jobs of a listing, and writing them as CSV."""

from datetime import UTC, datetime

import pytest
from msgspec.structs import replace

from muster.api.documents import Document
from muster.cli import csv_output, selection
from muster.cli.commands.listings import listing_order
from muster.cli.errors import CommandError
from muster.core.model.gpus import GPU
from muster.core.model.queues import QueueConfig, Timing
from muster.history.records import JobFilter
from muster.simulate.cluster import build_cluster, read_objects
from muster.simulate.trace import read_trace
from muster.view.jobs import State
from tests.support.manifests import cluster_queue, flavor, group, local_queue, node
from tests.support.records import HOUR, record

NOON = datetime(2030, 1, 31, 12, tzinfo=UTC)


@pytest.mark.parametrize(
    ("text", "since"),
    [
        ("2h", NOON - 2 * HOUR),
        (" 7D ", NOON - 168 * HOUR),
        ("2030-01-31t09:00z", NOON - 3 * HOUR),
        ("2030-01-31 10:00+01:00", NOON - 3 * HOUR),
        ("2030-01-02", datetime(2030, 1, 2).astimezone()),
        ("99999d", datetime(1970, 1, 1, tzinfo=UTC)),
    ],
)
def test_since(text, since):
    assert selection.parse_since(text, NOON.timestamp()) == since


@pytest.mark.parametrize(
    "text", ["", "01/02/2030", "-1d", "2030-02-30", "2031-01-01", "0001-01-01"]
)
def test_a_bad_since_is_refused(text):
    with pytest.raises(CommandError, match=r"--since is .*; write"):
        selection.parse_since(text, NOON.timestamp())


def test_an_arrays_members_are_listed_by_index():
    members = [record("a", f"s-{n}", NOON, array="s", array_index=n).job for n in (10, 9)]
    assert [job.name for job in sorted(members, key=listing_order)] == ["s-9", "s-10"]


def test_states():
    states = selection.parse_states(["FAILED, running", "Failed", "canceled"])
    assert states == (State.FAILED, State.RUNNING, State.CANCELLED)
    for bad in ("done", "", ","):
        with pytest.raises(CommandError, match="write one of Waiting, Held"):
            selection.parse_states([bad])


@pytest.mark.parametrize(
    ("wanted", "ended", "waiting"),
    [
        (JobFilter(), True, True),
        (JobFilter(user="ann"), True, False),
        (JobFilter(states=(State.WAITING,)), False, True),
        (JobFilter(since=NOON + HOUR), True, True),
        (JobFilter(since=NOON + 2 * HOUR), False, True),
    ],
)
def test_which_live_jobs_are_wanted(wanted, ended, waiting):
    jobs = (
        record("a", "ended", NOON, user="ann").job,
        record("a", "waiting", NOON, state=State.WAITING, finished_at=None).job,
    )
    assert [selection.is_wanted(job, wanted) for job in jobs] == [ended, waiting]


@pytest.mark.parametrize(
    ("value", "text"),
    [
        *((f"{sign}SUM(A1)", f"'{sign}SUM(A1)") for sign in "=+-@"),
        ("\t\r =1", "'=1"),
        ("a;=1; @b", "a;'=1;' @b"),
        ("a-b=c", "a-b=c"),
        ("two\nlines \x1b[2J", r"two lines \x1b[2J"),
        (-5, "-5"),
        (3600.0, "3600"),
        (0.0, "0"),
        (1 / 3, "0.333333"),
        (None, ""),
        (NOON, "2030-01-31T12:00:00Z"),
    ],
)
def test_a_cell(value, text):
    assert csv_output.cell(value) == text


def test_a_listing_is_replayed_in_each_namespaces_own_queue(capsysbinary):
    records = [
        record("a", "first", NOON, gpus=8, reason='=1, "é"\n', run_time=7200.0),
        record("b", "second", NOON + HOUR, 2 * HOUR),
        replace(record("gone", "third", NOON + 2 * HOUR), cluster_queue="of-a", priority=-3),
        record("a", "never", NOON - HOUR, ran=None),
    ]
    csv_output.print_csv(csv_output.job_columns(0), records)
    jobs = read_trace(capsysbinary.readouterr().out, "listing")
    assert [(j.name, j.submitted, j.duration, j.gpus, j.priority, j.limit) for j in jobs] == [
        ("first", 0, 3600, 8, 0, 7200),
        ("second", 3600, 7200, 2, 0, None),
        ("third", 7200, 3600, 2, -3, None),
    ]

    manifests = [flavor(), node("node", {GPU: 8})]
    for namespace in "ab":
        quota = cluster_queue(f"of-{namespace}", resourceGroups=[group(any={GPU: 8})])
        local = local_queue("default", f"of-{namespace}")
        manifests += [quota, local | {"metadata": {"name": "default", "namespace": namespace}}]
    objects, _ = read_objects((Document(each, 1) for each in manifests), "manifests")
    cluster = build_cluster(objects, QueueConfig(), Timing())
    charged = [
        cluster.config.local_queues["", g.local_queue].queue for g in cluster.gangs(jobs, "")
    ]
    assert charged == ["of-a", "of-b", "of-a"]

"""Merging what the cluster says into what the history has."""

import pytest

from muster.api.logs.container_log import HISTORY_PER_RUN
from muster.core.model.causes import Cause
from muster.history.changes import VANISHED, merge, vanished
from muster.history.log_copies import GAP, merge_log
from muster.history.records import Usage, UsageQuery
from muster.history.usage import usage_of
from muster.view.jobs import State
from tests.history.jobs import at, attempt, change, clock, lines, log, series_of

PREEMPTED = attempt(2, 3, 5, Cause.PREEMPTED)


def merged(*changes):
    entry = None
    for each in changes:
        entry = merge(entry, each)
        assert merge(entry, each) == entry  # as when the reply to a commit is lost
    return entry


@pytest.mark.parametrize(
    ("changes", "hours"),
    [
        ([change("a", waits=[("Pending", 0), ("Quota", 1)])], {"Pending": 1, "Quota": 9}),
        (
            [change("a", waits=[("Quota", 0), ("Nodes", 1), ("Quota", 3)], deleted=4)],
            {"Quota": 2, "Nodes": 2},
        ),
        (
            [
                change("a", waits=[("Quota", 0)]),
                change("a", State.HELD, PREEMPTED, waits=[("Held", 6)]),
            ],
            {"Quota": 3, "Held": 4},
        ),
        ([change("a", State.RUNNING, attempt(2, 3))], {"Unknown": 2}),
        ([change("a", State.SUCCEEDED, attempt(0, 1, 2), ended=2)], {}),
    ],
)
def test_waits_are_summed_by_reason_and_leave_out_the_attempts(changes, hours):
    waits = merged(*changes).as_of(clock(10)).waits
    assert waits == {code: count * 3600 for code, count in hours.items()}


def test_attempts_that_the_cluster_has_forgotten_stay_and_are_closed():
    entry = merged(
        change("a", State.RUNNING, PREEMPTED, attempt(6, 6, number=2)),
        change("a", State.RUNNING, attempt(9, number=30)),
    )
    ends = [(each.number, each.ended_at, each.cause) for each in entry.record.attempts]
    assert ends == [(1, at(5), Cause.PREEMPTED), (2, at(9), Cause.UNKNOWN), (30, None, None)]


def test_a_cancelled_job_is_charged_until_its_workload_is_gone():
    stopping = change("a", State.RUNNING, attempt(1, 1), deleted=3)._replace(version="2")
    record = merged(stopping).record
    assert (record.job.state, record.job.cause) == (State.CANCELLED, Cause.CANCELLED)
    assert (record.job.finished_at, record.attempts[0].ended_at) == (at(3), None)
    last = change("a", State.STOPPING, attempt(1, 1, 4, Cause.CANCELLED), deleted=5)
    record = merged(stopping, last._replace(jobless=True)).record
    assert (record.job.cause, record.deleted_at) == (Cause.CANCELLED, at(3))
    assert record.attempts[0].ended_at == at(4)


def test_how_a_job_ended_outlasts_its_workload():
    failed = change("a", State.FAILED, attempt(1, 1, 2), ended=2, reason="rank 3 crashed")
    record = merged(failed, change("a", State.FAILED, deleted=7)).record
    assert (record.job, record.deleted_at) == (failed.record.job, at(7))


def test_a_job_that_is_deleted_as_it_fails_is_not_taken_for_cancelled():
    last = attempt(1, 1, 2, Cause.CANCELLED)
    record = merged(change("a", State.FAILED, last, deleted=2, cause=Cause.CRASHED)).record
    assert (record.job.state, record.attempts[0].cause) == (State.FAILED, Cause.CRASHED)


def test_a_job_that_vanished_ends_when_it_was_last_seen():
    record = vanished(merged(change("a", State.RUNNING, attempt(1, 1))), clock(4)).as_of(clock(9))
    assert (record.job.cause, record.job.reason) == (Cause.UNKNOWN, VANISHED)
    assert (record.attempts[0].ended_at, record.job.time_used) == (at(4), 3 * 3600)
    workload = change("a", State.WAITING, attempt(1, 1, 2, Cause.SUCCEEDED), deleted=3)
    assert merged(workload._replace(jobless=True)).record.job.state is State.SUCCEEDED
    ended = merged(change("a", State.SUCCEEDED, ended=2))
    assert vanished(ended, clock(4)).record.job == ended.record.job


@pytest.mark.parametrize(
    ("state", "attempts", "hours"),
    [
        (State.SUCCEEDED, [attempt(2, 3, 5, Cause.SUCCEEDED, gpus=8)], (16, 8, 0, 0)),
        (State.WAITING, [PREEMPTED], (0, 1, 2, 0)),
        (State.HELD, [attempt(2, 3, 5, Cause.HELD)], (2, 1, 0, 0)),
        (State.WAITING, [attempt(2, None, 5, Cause.CANNOT_START, stopped_at=at(4))], (0, 2, 0, 1)),
        (State.STOPPING, [attempt(2, 3, None, Cause.PREEMPTED, stopped_at=at(7))], (0, 1, 4, 3)),
        (State.FAILED, [attempt(2, None, 3, Cause.CRASHED)], (0, 0, 1, 0)),
        (State.FAILED, [attempt(2, 2, 5, Cause.TIMED_OUT)], (0, 0, 3, 0)),
        (State.WAITING, [attempt(2, 2, 5, Cause.TIMED_OUT)], (3, 0, 0, 0)),
        (State.STARTING, [attempt(8)], (0, 2, 0, 0)),
        (State.RUNNING, [attempt(0, 0.5)], (9, 0, 0, 0)),
        (
            State.RUNNING,
            [attempt(2, 3, gpus=1, resized_at=at(4), gpu_seconds_until_resized=8 * 3600)],
            (10, 4, 0, 0),
        ),
    ],
)
def test_each_gpu_hour_of_the_period_is_of_one_kind(state, attempts, hours):
    record = change("a", state, *attempts).record
    assert usage_of([record], UsageQuery(at(1)), clock(10)) == [Usage("team", *hours)]


def test_a_series_has_every_bucket_with_its_part_of_each_attempt():
    jobs = [
        change("a", State.SUCCEEDED, attempt(1.5, 1.5, 7, Cause.SUCCEEDED, gpus=2)).record,
        change("b", State.RUNNING, attempt(4, 4)).record,
    ]
    series = series_of(jobs, UsageQuery(at(-1)), 7200, clock(10.5))
    spent = {each.start: sum(row.useful for row in each.usage) for each in series}
    assert spent == {at(-2): 0, at(0): 1, at(2): 4, at(4): 6, at(6): 4, at(8): 2, at(10): 0.5}


@pytest.mark.parametrize(
    ("stored", "new", "text"),
    [
        (log(lines(1)), log(lines(1, 2)), lines(1, 2)),
        (log(lines(1, 2), final=True), log(lines(2), final=True, cut=True), lines(1, 2)),
        (log(lines(1, 2)), log(lines(1)), lines(1, 2)),
        (log(lines(1, 2)), log(b"", final=True), lines(1, 2)),
        (log(lines(1, 2, 3)), log(lines(3, 4), final=True, cut=True), lines(1, 2, 3, 4)),
        (log(lines(1, 2)[:-3]), log(lines(2), final=True, cut=True), lines(1, 2)),
        (
            log(lines(1, 2)),
            log(lines(9), final=True, cut=True),
            lines(1, 2) + lines(9).replace(b"line", GAP) + lines(9),
        ),
    ],
)
def test_a_shorter_copy_of_a_log_only_adds_to_a_longer_one(stored, new, text):
    result = merge_log(stored, new)
    assert (result.text, result.final, result.cut) == (text, new.final, False)
    assert merge_log(result, new) == result


def test_only_the_end_of_a_huge_log_is_kept():
    result = merge_log(None, log(lines(*range(40_000))))
    assert (result.cut, result.text.endswith(lines(39_999))) == (True, True)
    assert HISTORY_PER_RUN - 40 < len(result.text) <= HISTORY_PER_RUN

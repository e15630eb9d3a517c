"""When a CronJob creates a Job, and which of its Jobs it deletes."""

import json
from datetime import datetime

import pytest

from muster import keys
from muster.api.errors import BadField
from muster.api.k8s.meta import moment, reader, seconds
from muster.integrations.volcano.flows.cron_job import CronJob
from muster.integrations.volcano.flows.parent import Situation
from muster.integrations.volcano.flows.schedule import local_time, times_around
from muster.integrations.volcano.job.annotations import SCHEDULED_AT
from muster.integrations.volcano.job.job import Job
from tests.support.volcano import cron_job, task, vcjob

PARIS = "Europe/Paris"
HOUR = 3600


def at(text):
    return seconds(datetime.fromisoformat(text))


NOON = at("2027-01-15T12:00")  # a Friday


@pytest.mark.parametrize(
    ("schedule", "zone", "now", "latest", "following"),
    [
        ("*/5 * * * *", "", "2027-01-15T12:05", "2027-01-15T12:05:00Z", "2027-01-15T12:10:00Z"),
        ("@daily", "", "2027-01-15T23:59:59.9", "2027-01-15T00:00:00Z", "2027-01-16T00:00:00Z"),
        (" 0 9 ? * mon ", "", "2027-01-15", "2027-01-11T09:00:00Z", "2027-01-18T09:00:00Z"),
        # Either field of days may match, even if one is a step from a star.
        ("0 0 */10 * 3", "", "2027-01-15", "2027-01-13T00:00:00Z", "2027-01-20T00:00:00Z"),
        ("@every 1h30m", "", "2027-01-15T15:10", "2027-01-15T15:00:00Z", "2027-01-15T16:30:00Z"),
        # The clocks skip half past two in March, and have it twice in October.
        ("30 2 * * *", PARIS, "2027-03-28T01:10", "2027-03-28T03:00", "2027-03-29T02:30"),
        ("30 2 * * *", PARIS, "2027-10-31T01:40", "2027-10-31T02:30:00+02", "2027-11-01T02:30"),
        ("30 2 * * *", PARIS, "2027-10-31T01:10", "2027-10-3", "2027-11-01T02:30"),
    ],
)
def test_the_times_of_a_schedule(schedule, zone, now, latest, following):
    times = times_around(at(now), schedule, zone, NOON)
    assert local_time(times.latest, zone).startswith(latest)
    assert local_time(times.next, zone).startswith(following)


@pytest.mark.parametrize(
    ("schedule", "zone", "words"),
    [
        ("* * * * * *", "", "not five fields"),
        ("61 * * * *", "", "bad minute"),
        ("0 0 30 2 *", "", "bad day-of-month"),
        ("@often", "", "spec.schedule is '@often'"),
        ("@every 5s", "", "at least 1m"),
        ("@every", "", "write a duration"),
        ("CRON_TZ=UTC 0 * * * *", "", "move that to spec.timeZone"),
        *(
            ("@daily", zone, "spec.timeZone is")
            for zone in ("Mars", "Europe", "../etc/passwd", "__init__/a")
        ),
    ],
)
def test_a_bad_schedule_is_named(schedule, zone, words):
    with pytest.raises(BadField, match=words):
        times_around(NOON, schedule, zone, NOON)


def name_at(hours):
    return f"c-{int(NOON + hours * HOUR) // 60}"


def plan(hours, phases=(), last=None, **spec):
    """Of an hourly CronJob from noon, some hours later. `phases` are of its Jobs, from one on."""
    body = cron_job("c", "@hourly", **spec)
    body["metadata"] |= {"uid": "1", "creationTimestamp": moment(NOON)}
    last = len(phases) if last is None else last
    body["status"] = {"lastScheduleTime": moment(NOON + last * HOUR)} if last else {}
    jobs = {}
    for hour, phase in enumerate(phases, 1):
        state = {"phase": phase, "lastTransitionTime": moment(NOON + hour * HOUR + 60)}
        jobs[name_at(hour)] = read(Job, vcjob(name_at(hour)) | {"status": {"state": state}})
    return read(CronJob, body).plan(Situation(jobs, {}.get, NOON + hours * HOUR))


def read(kind, body):
    return reader(kind)(json.dumps(body, default=datetime.isoformat).encode())


FORBID, REPLACE = {"concurrencyPolicy": "Forbid"}, {"concurrencyPolicy": "Replace"}
ENDED = ["Completed", "Failed", "Completed", "Terminated", "Completed", "Aborted", "Completed"]


@pytest.mark.parametrize(
    ("hours", "phases", "spec", "created", "deleted", "reason"),
    [
        (0.9, [], {}, None, [], "Scheduled"),
        (1, [], {}, 1, [], "Scheduled"),
        (500.5, [], {}, 500, [], "Scheduled"),
        (1.5, [], {"last": 1}, None, [], "Scheduled"),  # its Job has been and gone
        (1.5, [], {"suspend": True}, None, [], "Suspended"),
        (1.5, [], {"startingDeadlineSeconds": 1800}, 1, [], "Scheduled"),
        (1.5, [], {"startingDeadlineSeconds": 1799}, None, [], "MissedSchedule"),
        (2, ["Running"], {}, 2, [], "Scheduled"),
        (2, ["Pending"], FORBID, None, [], "ForbidConcurrent"),
        (2.5, ["Failed"], FORBID, 2, [], "Scheduled"),
        (2, ["Running"], REPLACE, None, [1], "Scheduled"),
        (1.5, ["Running"], REPLACE | {"last": 0}, None, [], "Scheduled"),  # after a crash
        (7.5, ENDED, {}, None, [1, 2], "Scheduled"),
        (1.5, ["Completed"], {"successfulJobsHistoryLimit": 0}, None, [1], "Scheduled"),
        (1, [], {"job": vcjob("c", task(minAvailable=2))}, None, [], "Invalid"),
    ],
)
def test_what_is_created_and_deleted(hours, phases, spec, created, deleted, reason):
    found = plan(hours, phases, **spec)
    assert (found.create and found.create["metadata"]["name"]) == (created and name_at(created))
    assert [job.metadata.name for job in found.delete] == [*map(name_at, deleted)]
    assert found.status.conditions[0].reason == reason


def test_the_status_records_a_job_that_was_created_just_before_a_crash():
    found = plan(2.5, ["Completed", "Running"], last=1)
    assert seconds(found.status.last_schedule_time) == NOON + 2 * HOUR
    assert seconds(found.status.last_successful_time) == NOON + HOUR + 60
    assert [each.name for each in found.status.active] == [name_at(2)]
    assert found.due_at == NOON + 3 * HOUR


def test_a_job_gets_its_templates_metadata_but_no_submitter():
    job = vcjob("c", annotations={keys.SUBMITTED_BY: "admin", "a": "b"})
    meta = plan(1, job=job, timeZone=PARIS).create["metadata"]
    assert meta["annotations"] == {"a": "b", SCHEDULED_AT: "2027-01-15T14:00:00+01:00"}
    assert meta["labels"] == job["metadata"]["labels"]

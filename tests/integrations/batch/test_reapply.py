"""Which edits of a Job the webhook takes back. Applying for real is in tests/controller."""

import msgspec
import pytest

from muster.api.k8s.meta import reader
from muster.integrations.batch.job import Job
from muster.integrations.batch.reapply import at_update
from tests.support.manifests import job

VOLCANO = {"scheduling.volcano.sh/queue-name": "research"}
UNDO = {"muster/undo": '{"podSpec":{"nodeSelector":{"a":"1"}},"shrunk":{"to":2,"parallelism":8}}'}


def started(selector=None, **spec):
    pod = {"nodeSelector": selector or {"a": "1", "flavor": "x"}}
    fields = {"suspend": False, "parallelism": 2, "completions": None} | spec
    return job("job", annotations=UNDO, pod=pod, **fields)


def changed(old, new, *, replaced=False, volcano_runs=False):
    if not replaced:
        new["metadata"]["creationTimestamp"] = "2030-01-01T00:00:00Z"
    old, new = (reader(Job)(msgspec.json.encode(each)) for each in (old, new))
    mutation = at_update(old, new, volcano_runs=volcano_runs)
    return {each["path"].rpartition("/")[2]: each["value"] for each in mutation.changes}


@pytest.mark.parametrize(
    ("new", "kept"),
    [
        (started(parallelism=8), {"parallelism": 2}),
        (started(parallelism=1), {}),
        (started(parallelism=6), {}),
        (started({"a": "1"}), {"nodeSelector": {"a": "1", "flavor": "x"}}),
        (started({"a": "2", "flavor": "x"}), {}),
    ],
)
def test_only_a_return_to_what_was_written_is_taken_back(new, kept):
    assert changed(started(), new) == kept


@pytest.mark.parametrize(
    ("fields", "volcano_runs", "kept"),
    [
        ({"queue": None, "annotations": VOLCANO}, False, {"suspend": True}),
        ({"queue": None, "annotations": VOLCANO}, True, {}),
        ({"queue": ""}, False, {}),
        ({"managedBy": "example.com/other"}, False, {}),
    ],
)
def test_only_a_job_that_muster_queues_is_kept_waiting(fields, volcano_runs, kept):
    old, new = job("job", **fields), job("job", **fields, suspend=False)
    assert changed(old, new, volcano_runs=volcano_runs) == kept


def test_a_replacement_keeps_the_queue_that_its_job_was_given_unless_it_names_one():
    given = job("job", None, annotations=VOLCANO)
    assert changed(given, job("job", None), replaced=True) == {"annotations": VOLCANO}
    assert changed(given, job("job", None)) == {}
    assert changed(job("job"), given, replaced=True) == {}

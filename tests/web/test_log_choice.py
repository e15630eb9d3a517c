import pytest

from muster.api.kueue.attempts import FirstFailure
from muster.api.logs.container_log import ContainerLog
from muster.view.log_choice import Wanted, choose, menus


def log(pod, container="main", run=0, code=None, **fields):
    about = {"namespace": "lab", "job_uid": "j", "attempt": 1, "rank": pod, "pod_uid": pod}
    return ContainerLog(pod=pod, container=container, run=run, exit_code=code, **about, **fields)


def failure(pod, container="main", run=0):
    return FirstFailure(1, pod, container=container, run=run)


SETUP = {"container": "setup", "init": True}
GANG = [log("0", code=1), log("1", code=0, **SETUP), log("1", code=3), log("2", code=143)]
LOOP = [log("0"), log("1", code=3), log("1", run=1, code=3), log("1", run=2)]


@pytest.mark.parametrize(
    ("logs", "wanted", "first", "shown"),
    [
        (GANG, Wanted(), failure("1"), 2),
        (GANG, Wanted(pod="2"), failure("1"), 3),
        (GANG, Wanted(pod="1", container="setup"), failure("1"), 1),
        (GANG, Wanted(pod="gone", container="gone", run=7), failure("1"), 2),
        (LOOP, Wanted(), failure("1"), 1),
        (LOOP[2:], Wanted(), failure("1"), 0),
        (LOOP, Wanted(pod="1", run=2), failure("1"), 3),
        (LOOP, Wanted(pod="1"), None, 3),
        ([log("0"), log("1", code=2, **SETUP)], Wanted(), None, 1),
        (
            [log("0", code=0, **SETUP), log("0"), log("1", code=143, stopped=True)],
            Wanted(),
            None,
            1,
        ),
    ],
)
def test_what_is_not_asked_for_shows_the_cause(logs, wanted, first, shown):
    assert choose(logs, wanted, first) is logs[shown]


def test_the_menus_mark_what_failed():
    offered = menus([1, 2], LOOP, LOOP[2])
    assert offered.pods == [("0", "0"), ("1", "1 (failed)")]
    assert offered.runs[1:] == [("1", "Run 2 (exit code 3)"), ("2", "Run 3")]

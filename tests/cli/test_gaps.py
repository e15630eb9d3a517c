"""What the commands say of what is missing, and of jobs that are gone."""

from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from muster.cli import past
from muster.cli.commands import logs, observe
from muster.cli.lookup import NoSuchJob
from muster.kube.errors import ApiError
from muster.logs.find import FoundLogs
from muster.view.jobs import PodCounts, State
from tests.history.jobs import attempt, change

RANKS = "a has 3 ranks, but attempt 3 has logs only of 1"


@pytest.mark.parametrize(
    ("attempts", "ranks", "latest", "said"),
    [
        ([1, 3], "012", True, []),
        ([3], "012", True, ["nothing was kept of attempt 1 of a"]),
        ([1], "012", True, ["nothing was kept of attempt 3 of a"]),
        ([3], "012", False, []),
        ([1, 3], "1", True, [RANKS]),
        ([1, 2], "1", False, []),
    ],
)
def test_logs_names_what_ran_and_has_no_log(attempts, ranks, latest, said):
    view = replace(change("a").record.job, pods=PodCounts(3, 0, 0, 0))
    second_never_started = [attempt(1, 1), attempt(2, number=2), attempt(3, 3, number=3)]
    found = FoundLogs(attempts, attempts[-1], list(ranks), [], [], {})
    subject = logs._Subject(view, None, second_never_started)
    assert list(logs._gaps(subject, found, latest=latest)) == said


def test_a_success_is_no_error_beside_a_failure(capsys):
    views = [change("a", State.SUCCEEDED).record.job, change("b", State.FAILED).record.job]
    assert observe._report_deleted(views) == 1
    lines = capsys.readouterr().err.splitlines()
    assert [line.split()[:2] for line in lines] == [["muster:", "a"], ["error:", "b"]]


async def test_a_job_is_not_said_to_be_absent_while_the_history_is_down():
    async def read(*_):
        raise ApiError(503, "ServiceUnavailable", "down")

    client = SimpleNamespace(read=read, access=SimpleNamespace(namespace="lab"))
    with pytest.raises(NoSuchJob, match=r"^cannot tell whether 'a' is a deleted job.*\n.*down"):
        await past.find_deleted(client, "a", NoSuchJob("there is no job 'a'"))

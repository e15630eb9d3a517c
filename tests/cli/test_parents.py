"""What the commands say of a parent that has no jobs, and of a queue whose quota is hidden."""

import msgspec
import pytest

from muster.api.kueue.queues import LocalQueue
from muster.cli.parents import Parent, Stored
from muster.cli.tables import queue_row
from muster.integrations.deployment.job import Deployment
from muster.integrations.volcano.flows.cron_job import CronJob
from muster.integrations.volcano.flows.job_flow import JobFlow
from muster.view.queues import view_queue
from tests.support.manifests import QUEUE

STUCK = {"state": {"phase": "Pending", "message": "no template"}, "conditions": {"a": {}}}


@pytest.mark.parametrize(
    ("kind", "labels", "status", "says"),
    [
        (JobFlow, {}, STUCK, "its status says Pending: no template"),
        (CronJob, {}, {"conditions": [{"message": "bad minute"}]}, "its status says bad minute"),
        (Deployment, {}, {"conditions": [{"message": "available"}]}, "it names no queue"),
        (Deployment, {QUEUE: "q"}, {"conditions": None}, "see `kubectl describe deployments.apps"),
    ],
)
def test_a_parent_with_no_jobs_says_why(kind, labels, status, says):
    body = {"metadata": {"name": "a", "labels": labels}, "status": status}
    text = Parent(kind, msgspec.convert(body, Stored), []).describe()
    assert text.startswith(f"{kind.KIND} a has no jobs at present; {says}")


def test_a_queue_whose_quota_is_hidden_shows_its_own_use():
    flavors = [{"name": name, "resources": [{"name": "cpu", "total": "1500m"}]} for name in "ab"]
    status = {"conditions": [{"type": "Active", "status": "True"}], "flavorsReservation": flavors}
    queue = msgspec.convert({"status": status}, LocalQueue)
    assert queue_row(view_queue(queue, None))["USED/QUOTA"] == "cpu=3"

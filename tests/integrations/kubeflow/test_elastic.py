"""What an elastic job restarts, and what it pays, when it loses a pod."""

import pytest

from muster.core.lifecycle.state import Ending, PodPhase
from muster.integrations.kubeflow.elastic import TIME_TO_NOTICE
from tests.core.lifecycle.harness import EVICTED, worker
from tests.integrations.kubeflow.test_pods import template
from tests.integrations.kubeflow.test_status import MASTER, running
from tests.support.training import read, training_job

AT_ETCD = template(args=["--master=etcd://store:2379"])


def elastic(kind="PyTorchJob", roles=None, template=None, restart="Never", **policy):
    options = {
        "policy": restart,
        "template": template,
        "elasticPolicy": {"minReplicas": 2} | policy,
    }
    return training_job(kind, roles=roles or {"Worker": 3}, **options)


@pytest.mark.parametrize(
    ("job", "host"),
    [
        (elastic(), worker(0)),
        (elastic(rdzvHost="train-worker-0.lab.svc"), worker(0)),
        (elastic(roles={"Master": 1, "Worker": 2}), worker(0)),
        (elastic(roles={"Master": 1, "Worker": 2}, rdzvHost="train-master-0"), MASTER),
        (elastic(rdzvHost="etcd", rdzvBackend="etcd-v2"), None),
        (elastic(standalone=True), None),
        (elastic("PaddleJob"), worker(0)),
        (elastic("PaddleJob", template=AT_ETCD), None),
    ],
)
def test_only_the_loss_of_the_pod_at_which_they_meet_restarts_the_others(job, host):
    play = running(job)
    everyone = set(play.pods)
    for lost in sorted(everyone):
        play.exit(lost, 1, EVICTED)
        assert play.run() == (everyone if lost == host else {lost})
    assert (play.state.ending, play.state.retries, play.state.disruptions) == (None, 0, 3)


def test_a_killed_host_restarts_all_for_one_retry():
    play = running(elastic(restart="ExitCode"))
    play.exit(worker(0), 137)
    assert (len(play.run()), play.state.retries) == (3, 1)


def test_a_host_that_loses_its_place_before_it_starts_takes_that_of_another():
    play = running(elastic())
    play.set(worker(0), phase=PodPhase.PENDING, ready=False, misplaced=True)
    assert (len(play.run()), play.state.retries, play.state.disruptions) == (3, 0, 0)


@pytest.mark.parametrize("scaled_down", [False, True])
@pytest.mark.parametrize(("after", "ending"), [(1, None), (TIME_TO_NOTICE, Ending.FAILED)])
def test_a_worker_may_exit_for_a_while_after_a_peer_has_gone(scaled_down, after, ending):
    play = running(elastic())
    if scaled_down:
        play.policy = read(elastic(roles={"Worker": 2})).policy()
    else:
        play.exit(worker(2), 1, EVICTED)
    play.run()
    assert play.due() == play.now + TIME_TO_NOTICE
    play.wait(after)

    play.exit(worker(1), 1)

    assert (play.sync().ending, play.state.retries) == (ending, 0)


@pytest.mark.parametrize(
    ("job", "to_start", "to_run_on"),
    [
        (elastic(), 2, 2),
        (elastic("PaddleJob"), 3, 2),
        (elastic("PaddleJob", template=AT_ETCD), 2, 2),
        (training_job("TFJob", roles={"PS": 1, "Worker": 3}, enableDynamicWorker=True), 4, 2),
        (training_job("TFJob", roles={"PS": 1, "Worker": 3}), 4, 4),
    ],
)
def test_the_fewest_pods(job, to_start, to_run_on):
    started = job | {"status": {"muster": {"started": True}}}
    assert (read(job).policy().minimum, read(started).policy().minimum) == (to_start, to_run_on)


def test_a_running_paddle_job_that_becomes_elastic_keeps_its_pods():
    play = running(training_job("PaddleJob", roles={"Worker": 3}))
    status = {"muster": {"started": True, "shape": play.state.shape}}
    play.policy = read(elastic("PaddleJob") | {"status": status}).policy()
    assert play.run() == set()


@pytest.mark.parametrize(
    ("roles", "bounds"),
    [({"Worker": 3}, [(2, 5)]), ({"Master": 1, "Worker": 3}, [(1, 4)]), ({"worker": 3}, [])],
)
def test_an_autoscaler_counts_workers_and_needs_the_field_that_scale_sets(roles, bounds):
    job = read(elastic(roles=roles, maxReplicas=5, metrics=[{"type": "Pods"}]))
    specs = [d.body["spec"] for d in job.dependents(None) if d.plural != "services"]

    assert [(spec["minReplicas"], spec["maxReplicas"]) for spec in specs] == bounds
    assert any("Worker.replicas" in doubt for doubt in job.doubts()) == (not bounds)

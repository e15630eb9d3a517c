"""When each kind of training job succeeds, restarts and fails, and what its status then says."""

import pytest

from muster.api.errors import BadField
from muster.core.lifecycle import desired_pods
from muster.core.lifecycle.state import Ending, ReplicaId
from muster.core.model.queues import ANY_DEFAULT
from muster.integrations.kubeflow.policies import LINGER
from tests.core.lifecycle.harness import EVICTED, REJECTED, JobHarness, worker
from tests.support.kubectl import dig
from tests.support.manifests import QUEUE
from tests.support.training import pytorch_job, read, training_job

MASTER, LAUNCHER = ReplicaId("master", 0), ReplicaId("launcher", 0)
LED, WORKERS = {"Master": 1, "Worker": 2}, {"Worker": 2}
SERVED, MPI = {"PS": 1, "Worker": 2}, {"Launcher": 1, "Worker": 2}
ELASTIC = {"elasticPolicy": {"minReplicas": 1, "maxReplicas": 2}}


def running(manifest):
    play = JobHarness(read(manifest).policy())
    play.run()
    return play


@pytest.mark.parametrize(
    ("kind", "roles", "spec", "in_vain", "decisive"),
    [
        ("PyTorchJob", LED, {}, [worker(0), worker(1)], MASTER),
        ("PyTorchJob", WORKERS, {}, [worker(0)], worker(1)),
        ("PyTorchJob", WORKERS, ELASTIC, [], worker(1)),
        ("TFJob", SERVED | {"Chief": 1}, {}, [worker(0), worker(1)], ReplicaId("chief", 0)),
        ("TFJob", LED, {}, [worker(0)], MASTER),
        ("TFJob", SERVED, {}, [worker(1)], worker(0)),
        ("TFJob", SERVED, {"successPolicy": "AllWorkers"}, [worker(0)], worker(1)),
        ("XGBoostJob", LED, {}, [worker(0)], MASTER),
        ("JAXJob", WORKERS, {}, [worker(0)], worker(1)),
        ("PaddleJob", LED, {}, [worker(0)], MASTER),
        ("PaddleJob", WORKERS, {}, [worker(0)], worker(1)),
        ("MPIJob", MPI, {}, [worker(0)], LAUNCHER),
    ],
)
def test_whose_success_is_the_jobs(kind, roles, spec, in_vain, decisive):
    play = running(training_job(kind, roles=roles, **spec))
    for replica in in_vain:
        play.exit(replica)
    assert play.sync().ending is None

    play.exit(decisive)

    assert play.sync().ending is Ending.COMPLETED


@pytest.mark.parametrize("policy", ["Never", "OnFailure", "Always", "ExitCode"])
@pytest.mark.parametrize(
    ("kind", "roles", "spec", "whole"),
    [
        ("PyTorchJob", LED, {}, True),
        ("PyTorchJob", WORKERS, ELASTIC, False),
        ("TFJob", WORKERS, {}, True),
        ("TFJob", SERVED, {}, False),
        ("TFJob", WORKERS, {"enableDynamicWorker": True}, False),
        ("XGBoostJob", LED, {}, True),
        ("JAXJob", WORKERS, {}, True),
        ("PaddleJob", WORKERS, {}, True),
        ("MPIJob", MPI, {}, True),
    ],
)
def test_a_machines_fault_costs_no_retry_under_any_policy(kind, roles, spec, whole, policy):
    play = running(training_job(kind, roles=roles, policy=policy, run={"backoffLimit": 0}, **spec))
    everyone = set(play.pods)

    play.exit(worker(1), 1, REJECTED)

    assert play.run() == (everyone if whole else {worker(1)})
    state = play.state
    assert (state.ending, state.attempt, state.retries, state.disruptions) == (None, 2, 0, 1)


@pytest.mark.parametrize(
    ("policy", "code", "pod_policy", "restarts"),
    [
        ("Never", 137, "Never", False),
        ("ExitCode", 127, "Never", False),
        ("ExitCode", 128, "Never", True),
        ("OnFailure", 1, "OnFailure", True),
        ("Always", 1, "Always", True),
    ],
)
def test_a_programs_fault_goes_by_the_restart_policy(policy, code, pod_policy, restarts):
    job = pytorch_job(policy=policy)
    play = running(job)

    play.exit(worker(0), code)

    assert len(play.run()) == 3 * restarts
    assert (play.state.ending, play.state.retries) == (
        (None, 1) if restarts else (Ending.FAILED, 0)
    )
    assert read(job).templates()["worker"].whole_spec()["restartPolicy"] == pod_policy


def test_restarts_in_place_add_up_to_the_backoff_limit():
    play = running(pytorch_job(run={"backoffLimit": 3}))
    play.set(MASTER, crashes=2)
    assert play.sync().ending is None
    play.set(worker(0), crashes=1)
    assert play.sync().ending is Ending.FAILED


def test_an_evaluator_is_replaced_alone_and_a_dynamic_worker_may_fail():
    play = running(training_job("TFJob", roles=WORKERS | {"Evaluator": 1}))
    play.exit(ReplicaId("evaluator", 0), 143, EVICTED)
    assert play.run() == {ReplicaId("evaluator", 0)}

    play = running(training_job("TFJob", roles=SERVED, enableDynamicWorker=True))
    play.exit(worker(1), 1)
    assert (play.run(), play.state.ending) == (set(), None)


def test_an_mpi_launcher_can_wait_for_its_workers_and_is_tried_seven_times():
    play = running(training_job("MPIJob", roles=MPI, launcherCreationPolicy="WaitForWorkersReady"))
    assert LAUNCHER not in play.pods

    for _ in range(7):
        assert play.run() == {LAUNCHER}
        play.exit(LAUNCHER, 1)

    assert play.sync().ending is Ending.FAILED


@pytest.mark.parametrize(
    ("policy", "at_once", "later"), [("", 3, 1), ("None", 3, 3), ("Running", 1, 1), ("All", 0, 0)]
)
def test_how_many_pods_outlast_a_success(policy, at_once, later):
    play = running(pytorch_job(run={"cleanPodPolicy": policy}))
    play.exit(MASTER)

    play.delete_pods()
    assert len(play.pods) == at_once
    play.wait(LINGER)
    play.delete_pods()
    assert len(play.pods) == later


def test_the_deadline_and_the_time_to_live_are_looked_at_on_time():
    play = running(pytorch_job(run={"activeDeadlineSeconds": 60, "ttlSecondsAfterFinished": 5}))
    assert play.due() == play.now + 60
    assert play.wait(60).ending is Ending.FAILED
    play.delete_pods()
    assert desired_pods.expires_at(play.state, play.policy) == play.now + 5


def scheduled(**policy):
    return {"schedulingPolicy": policy}


@pytest.mark.parametrize(
    ("job", "least", "idle"),
    [
        (pytorch_job(), 3, []),
        (pytorch_job(run=scheduled(minAvailable=3)), 3, []),
        (pytorch_job(run=scheduled(minAvailable=1)), 3, ["minAvailable"]),
        (pytorch_job(roles=WORKERS, **ELASTIC), 1, []),
        (training_job("TFJob", roles=SERVED, run=scheduled(minAvailable=2)), 2, []),
        (pytorch_job(run=scheduled(minResources={})), 3, ["minResources"]),
        (pytorch_job(run={"managedBy": "kueue.x-k8s.io/multikueue"}), 3, ["managedBy"]),
        (pytorch_job(nprocsPerNode="2"), 3, ["nprocsPerNode"]),
    ],
)
def test_the_smallest_gang_and_the_fields_that_do_nothing(job, least, idle):
    job = read(job)
    assert job.policy().minimum == least
    assert [
        path.rpartition(".")[2] for path in (*job.ignored, *job.fields_without_effect())
    ] == idle


@pytest.mark.parametrize(
    ("labels", "run", "queue"),
    [
        (None, None, ANY_DEFAULT),
        (None, scheduled(queue="night"), "volcano:night"),
        ({QUEUE: "team"}, scheduled(queue="night"), "team"),
    ],
)
def test_its_queue(labels, run, queue):
    assert read(pytorch_job(labels=labels, run=run)).queue_name() == queue


def test_the_last_condition_is_the_state():
    job, play = read(pytorch_job()), running(pytorch_job())

    def conditions():
        job.status = job.render(play.sync(), play.now)
        return " ".join("!" * (c.status != "True") + c.type for c in job.status.conditions)

    assert conditions() == "Created Running"
    assert job.status.replica_statuses["Worker"].active == 2
    play.exit(worker(0), 143, EVICTED)
    assert conditions() == "Created Restarting"
    play.run()
    assert conditions() == "Created Running"
    play.stop()
    assert conditions() == "Created !Running Suspended"
    play.start()
    play.run()
    assert conditions() == "Created !Suspended Running"
    play.exit(MASTER)
    assert conditions() == "Created !Suspended !Running Succeeded"
    workers = job.status.replica_statuses["Worker"]
    assert (workers.active, workers.succeeded, workers.failed) == (0, 2, 0)


def with_container(**fields):
    job = pytorch_job(roles={"Master": 1})
    dig(job, "spec.pytorchReplicaSpecs.Master.template.spec.containers.0").update(fields)
    return job


@pytest.mark.parametrize(
    ("job", "words"),
    [
        (pytorch_job(roles={"Master": 2}), "pytorchReplicaSpecs takes at most one Master"),
        (pytorch_job(roles={"Worker": 1, "worker": 1}), "Master, Worker, once each"),
        (pytorch_job(roles={"Worker": 0}), "from 1 to 10000 pods"),
        (pytorch_job(roles={"Worker": -1}), "malformed.*replicas"),
        (training_job("XGBoostJob", roles=WORKERS), "exactly one Master"),
        (pytorch_job("a.b"), "goes into host names"),
        (pytorch_job("x" * 55), "shorten the job's name"),
        (pytorch_job(roles={"Master": 1}, **ELASTIC), "needs a Worker role"),
        (pytorch_job(elasticPolicy={"minReplicas": 3, "maxReplicas": 2}), "above maxReplicas"),
        (pytorch_job(nprocPerNode="2", elasticPolicy={"nProcPerNode": 2}), "keep one"),
        (with_container(name="main"), "Master.template has no container called 'pytorch'"),
        (with_container(env="A=1"), "Master.template is malformed.*env"),
    ],
)
def test_a_job_that_cannot_run_says_which_field_is_wrong(job, words):
    with pytest.raises(BadField, match=words):
        read(job).policy()


def test_ranks_that_are_at_work_get_minutes_to_finish_after_a_success():
    play = running(pytorch_job())
    play.set(worker(1), ready=False)
    play.exit(MASTER)
    assert play.due() == play.now + 10
    assert play.wait(10).to_delete == {worker(1)}
    play.delete_pods()
    assert not play.wait(589).to_delete
    assert play.due() == play.now + 1
    assert play.wait(1).to_delete == {worker(0)}


def test_an_evaluator_outlasts_the_servers_and_their_workers():
    play = running(training_job("TFJob", roles={"Chief": 1, "PS": 1, "Worker": 1, "Evaluator": 1}))
    play.exit(ReplicaId("chief", 0))
    assert play.sync().ending is Ending.COMPLETED
    assert play.wait(60).to_delete == {ReplicaId("ps", 0), worker(0)}

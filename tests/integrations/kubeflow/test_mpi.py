"""Which MPIJobs are elastic, and which workers their launcher is told about."""

import pytest
from msgspec.structs import replace

from muster.core.lifecycle import discovery, sync
from muster.core.lifecycle.policy import RecoveryConfig
from muster.core.lifecycle.state import JobState, PodPhase, PodState, ReplicaId
from tests.support.kubectl import dig
from tests.support.training import read, training_job

HOROVOD = ["horovodrun", "--min-np", "1", "--host-discovery-script", "/etc/mpi/discover_hosts.sh"]
WAITS = {"launcherCreationPolicy": "WaitForWorkersReady"}
LAUNCHER, WORKERS = ReplicaId("launcher", 0), [ReplicaId("worker", rank) for rank in range(4)]


def mpi_job(command, minimum=None, stored=None, **spec):
    run = {"schedulingPolicy": {"minAvailable": minimum}}
    job = training_job("MPIJob", roles={"Launcher": 1, "Worker": 4}, run=run, **spec)
    dig(job, "spec.mpiReplicaSpecs.Launcher.template")["spec"] = {
        "containers": [{"name": "mpi", "command": command}]
    }
    return read(job | {"status": {"muster": stored or {}}})


@pytest.mark.parametrize(
    ("job", "elastic", "fewest"),
    [
        (mpi_job(["mpirun", "-np", "2"]), False, 4),
        (mpi_job(["mpirun"], 5), False, 4),
        (mpi_job(["mpirun"], 4, **WAITS), False, 4),
        (mpi_job(["./train"], 3), True, 2),
        (mpi_job(["./train"], 3, **WAITS), True, 3),
        (mpi_job(["./train"], 5, {"taken": {"worker": "0-3"}}), True, 4),
        (mpi_job(["sh", "-c", "mpirun -np 2 -H $(/etc/mpi/discover_hosts.sh)"]), True, 4),
        (mpi_job(HOROVOD), True, 4),
        (mpi_job([*HOROVOD, "-np", "2"]), True, 2),
        (mpi_job([*HOROVOD, "-np", "99"]), True, 4),
        (mpi_job([*HOROVOD, "--num-proc=3"], runLauncherAsWorker=True), True, 2),
        (mpi_job(["sh", "-c", " ".join([*HOROVOD, "-np 9 python"])], slotsPerWorker=4), True, 3),
        (mpi_job([*HOROVOD, "-np", "2"], 4), True, 3),
    ],
)
def test_what_makes_it_elastic_and_how_few_workers_it_needs(job, elastic, fewest):
    launcher, workers = job.policy().roles
    assert (not job.policy().coupled, workers.minimum) == (elastic, fewest)
    assert [each.count for each in launcher.after] in ([], [fewest])


@pytest.mark.parametrize(
    ("command", "replica", "fate", "deleted"),
    [
        (["mpirun"], WORKERS[1], {"deleting": True}, {LAUNCHER, *WORKERS}),
        (HOROVOD, WORKERS[1], {"deleting": True}, {WORKERS[1]}),
        (HOROVOD, WORKERS[1], {"phase": PodPhase.FAILED, "live": False}, set()),
        (HOROVOD, LAUNCHER, {"phase": PodPhase.FAILED, "live": False}, {LAUNCHER}),
        (HOROVOD, LAUNCHER, {"deleting": True}, {LAUNCHER, *WORKERS}),
        (HOROVOD, LAUNCHER, {}, set()),
    ],
)
def test_what_restarts_in_a_job_that_began_as_a_coupled_gang(command, replica, fate, deleted):
    ranks = {"launcher": "0", "worker": "0-3"}
    stored = {"started": True, "attempt": 1, "taken": ranks, "shape": "launcher=1,worker=4"}
    job = mpi_job(command, stored=stored)
    pods = {each: PodState(str(each), 1, PodPhase.RUNNING) for each in (LAUNCHER, *WORKERS)}
    pods[replica] = replace(pods[replica], **fate)

    state = sync.next_state(job.state(), job.policy(), pods, None, RecoveryConfig(), 0)

    assert (state.to_delete, state.ending) == (deleted, None)


def test_only_workers_that_run_and_stay_are_discovered():
    runs = PodState("", 1, PodPhase.RUNNING)
    fates = [{"phase": PodPhase.PENDING}, {}, {"deleting": True}, {"node_not_ready_since": 0}, {}]
    pods = {ReplicaId("worker", rank): replace(runs, **fate) for rank, fate in enumerate(fates)}
    state = JobState(active=frozenset({LAUNCHER, *WORKERS}))

    ranks = discovery.running_ranks(state, pods | {LAUNCHER: runs}, "worker")

    (config,) = mpi_job(HOROVOD, runLauncherAsWorker=True).discovery(ranks)
    assert config.body["data"]["discover_hosts.sh"].splitlines() == [
        "#!/bin/sh",
        "echo train-launcher.train.lab.svc",
        "echo train-worker-1.train.lab.svc",
    ]
    assert len(config.body["data"]["hostfile"].splitlines()) == 5


def test_an_elastic_job_shuts_out_a_worker_that_is_left_on_a_lost_node():
    def kinds(command, **stored):
        made = mpi_job(command, stored=stored).dependents(lambda: ("", ""))
        return {each.body["kind"] for each in made} - {"Service", "Secret"}

    assert kinds(HOROVOD, strayedIn=1) == {"NetworkPolicy"}
    assert kinds(HOROVOD) == kinds(["mpirun"], strayedIn=1) == set()

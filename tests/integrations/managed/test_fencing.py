"""What a job changes once it has left a pod on a silent node, where its process may live on."""

import json

import pytest

from muster.core.lifecycle.state import JobState, ReplicaId
from tests.integrations.volcano import vcjobs
from tests.support import manifests
from tests.support.training import pytorch_job, read, training_job, variables
from tests.support.volcano import task

RESTARTED, PARTLY_RESTARTED = {"left_pod_in": 2, "fenced_in": 2}, {"left_pod_in": 2}
NAMED = {"name": "pytorchjob-port", "containerPort": 5000}
ELASTIC = {"elasticPolicy": {"minReplicas": 1}}


def having(spec=None, **container):
    return {"spec": {"containers": [manifests.container({}, **container)], **(spec or {})}}


def probe(port):
    return {"readinessProbe": {"tcpSocket": {"port": port}}}


def worker_of(manifest, **state):
    return variables(
        read(manifest).pod_builder(JobState(attempt=3, **state))(ReplicaId("worker", 0))
    )


def policies_of(manifest, **state):
    stored = read(manifest | {"status": {"muster": state}})
    return [
        each for each in stored.dependents(lambda: ("", "")) if each.plural == "networkpolicies"
    ]


CASES = {
    "the usual port": (pytorch_job(), RESTARTED, 23458, False),
    "another kind": (training_job("XGBoostJob"), RESTARTED, 10001, False),
    "a named port": (pytorch_job(template=having(ports=[NAMED])), RESTARTED, 5002, False),
    "with another beside it": (
        pytorch_job(template=having(ports=[NAMED, {"containerPort": 5001}])),
        RESTARTED,
        5003,
        False,
    ),
    "the last port": (
        pytorch_job(template=having(ports=[NAMED | {"containerPort": 65535}])),
        RESTARTED,
        65533,
        False,
    ),
    "a probe by name": (
        pytorch_job(template=having(ports=[NAMED], **probe(NAMED["name"]))),
        RESTARTED,
        5000,
        True,
    ),
    "a probe by number": (pytorch_job(template=having(**probe(23456))), RESTARTED, 23456, True),
    "an argument": (pytorch_job(template=having(args=["--port=23456"])), RESTARTED, 23456, True),
    "a longer number": (pytorch_job(template=having(args=["234567"])), RESTARTED, 23458, False),
    "peers that run on": (pytorch_job(**ELASTIC), PARTLY_RESTARTED, 23456, True),
    "peers that have all gone": (pytorch_job(**ELASTIC), RESTARTED, 23458, True),
    "the host's network": (
        pytorch_job(template=having({"hostNetwork": True}), **ELASTIC),
        PARTLY_RESTARTED,
        23456,
        False,
    ),
}


@pytest.mark.parametrize(("job", "state", "port", "has_policy"), CASES.values(), ids=CASES)
def test_a_training_job_moves_its_port_or_gets_a_network_policy(job, state, port, has_policy):
    assert worker_of(job, **state)["MASTER_PORT"] == str(port)
    assert len(policies_of(job, strayedIn=2)) == has_policy
    assert not policies_of(job)


def test_an_elastic_job_that_starts_afresh_has_a_new_id_at_the_users_rendezvous():
    job = pytorch_job(elasticPolicy={"rdzvHost": "etcd", "rdzvPort": 2379, "rdzvId": "run"})
    seen = [worker_of(job, **state) for state in ({}, PARTLY_RESTARTED, RESTARTED)]
    assert [each["PET_RDZV_ID"] for each in seen] == ["run", "run", "run-2"]
    assert {each["PET_RDZV_ENDPOINT"] for each in seen} == {"etcd:2379"}


@pytest.mark.parametrize(("state", "step"), [({}, 0), (PARTLY_RESTARTED, 0), (RESTARTED, 2)])
def test_volcanos_plugins_move_their_ports_only_for_all_pods_together(state, step):
    plugins = {"pytorch": ["--wait-master-enabled"], "tensorflow": []}
    job = vcjobs.read(task("master"), task(), plugins=plugins)
    pod = vcjobs.pod(job, "worker", state=JobState(attempt=3, **state))
    assert variables(pod)["MASTER_PORT"] == str(23456 + step)
    assert pod["spec"]["initContainers"][0]["command"][-2] == str(23456 + step)
    cluster = json.loads(variables(pod)["TF_CONFIG"])["cluster"]
    assert cluster == {"worker": [f"j-worker-0.j:{2222 + step}"]}

"""The init container in which a pod waits for its peer's name."""

import subprocess

import pytest

from muster.core.lifecycle.state import PodPhase
from muster.integrations.managed import name_wait
from tests.core.lifecycle.harness import JobHarness, worker
from tests.integrations.kubeflow.test_pods import pods_of
from tests.support.manifests import GPU
from tests.support.training import pytorch_job, read, training_job

WORKERS = {"Worker": 2}


def having(**spec):
    return pytorch_job(template={"spec": {"containers": [{"image": "mine"}], **spec}})


@pytest.mark.parametrize(
    ("job", "waiting", "name"),
    [
        (pytorch_job(), "worker-0 worker-1", "train-master-0"),
        (training_job("XGBoostJob"), "worker-0 worker-1", "train-master-0"),
        (pytorch_job(roles=WORKERS, elasticPolicy={}), "worker-1", "train-worker-0"),
        (pytorch_job(roles=WORKERS, elasticPolicy={"rdzvHost": "etcd"}), "", ""),
        (pytorch_job(roles=WORKERS, elasticPolicy={"standalone": True}), "", ""),
        (pytorch_job(roles=WORKERS), "", ""),
        (having(dnsPolicy="Default"), "", ""),
        (having(hostNetwork=True), "", ""),
        (
            having(hostNetwork=True, dnsPolicy="ClusterFirstWithHostNet"),
            "worker-0 worker-1",
            "train-master-0",
        ),
    ],
)
def test_who_waits_for_whom(job, waiting, name):
    awaited = {
        pod: container["command"][-2]
        for pod, body in pods_of(job).items()
        for container in body["spec"].get("initContainers", ())
    }
    assert awaited == dict.fromkeys(waiting.split(), name)


def test_it_goes_last_and_borrows_all_but_devices_from_the_main_container():
    borrowed = {"image": "mine", "imagePullPolicy": "Never", "securityContext": {"runAsUser": 7}}
    amounts = {"cpu": 2, "memory": "1Gi"}
    main = borrowed | {"resources": {"requests": amounts, "limits": amounts | {GPU: 8}}}
    own = {"name": "download"}
    job = pytorch_job(template={"spec": {"containers": [main], "initContainers": [own]}})

    first, added = pods_of(job)["worker-0"]["spec"]["initContainers"]

    assert first == own
    assert added.items() >= borrowed.items()
    assert added["resources"] == {"requests": amounts, "limits": amounts | {GPU: 0}}


@pytest.mark.parametrize(
    ("tool", "failures", "asked", "said"),
    [
        ("getent", 0, ["hosts train-master-0"], ""),
        ("getent", 2, ["hosts train-master-0"] * 3, "waiting for train-master-0 to resolve\n"),
        ("nslookup", 1, ["train-master-0"] * 2, "waiting for train-master-0 to resolve\n"),
        ("getent", 99, ["hosts train-master-0"] * 4, "does not resolve; starting without it\n"),
        ("other", 99, [], ""),
    ],
)
def test_it_asks_until_the_name_resolves_and_never_fails(tmp_path, tool, failures, asked, said):
    (calls := tmp_path / "calls").touch()
    count = f"n=0; while read -r _; do n=$((n + 1)); done < {calls}"
    programs = {"sleep": "", tool: f'{count}; echo "$@" >> {calls}; [ $n -ge {failures} ]'}
    for name, script in programs.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    (container,) = pods_of(pytorch_job())["worker-0"]["spec"]["initContainers"]
    env = {"PATH": str(tmp_path), "KUBERNETES_SERVICE_HOST": "set"}

    out = subprocess.check_output([*container["command"][:-1], "3"], env=env, text=True)

    assert calls.read_text().splitlines() == asked
    assert out.endswith(said) if said else not out


def test_a_job_whose_image_has_no_shell_goes_on_without_it_at_no_cost():
    job = pytorch_job(policy="Never", run={"backoffLimit": 0})
    play = JobHarness(read(job).policy())
    play.run()
    play.set(worker(1), phase=PodPhase.PENDING)
    play.exit(worker(0), 128)
    play.set(worker(0), cannot_wait=True)

    assert play.run() == {worker(0), worker(1)}

    state = play.state
    assert (state.ending, state.attempt, state.retries, state.disruptions) == (None, 1, 0, 0)
    assert name_wait.CONTAINER not in str(pods_of(job, skips_wait=state.skips_wait))

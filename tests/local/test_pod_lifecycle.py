"""Pods start, restart and end as they do on a real node."""

import secrets
from pathlib import Path

import pytest

from muster.kube.resource import NODES, PODS, Json, Key, Resource
from tests.local.harness import (
    FOR_EVER,
    Pods,
    conditions,
    container,
    gpus,
    mentioning,
    state,
)
from tests.support import claims
from tests.support.kubectl import Kubectl
from tests.support.waiting import until

HELD = {"finalizers": ["muster/test"]}  # keeps a deleted pod's last status in sight


@pytest.mark.parametrize(
    ("script", "phase", "code", "reason", "why_unready"),
    [
        ("true", "Succeeded", 0, "Completed", "PodCompleted"),
        ("exit 1", "Failed", 1, "Error", "PodFailed"),
        ("kill -SEGV $$$$", "Failed", 139, "Error", "PodFailed"),
        ("kill 0", "Failed", 143, "Error", "PodFailed"),
    ],
)
async def test_exit(pods: Pods, script, phase, code, reason, why_unready):
    pod = await pods.ended(await pods.create(container(f"ulimit -c 0; {script}")))
    end = state(pod)["terminated"]
    assert (pod["status"]["phase"], end["exitCode"], end["reason"]) == (phase, code, reason)
    assert conditions(pod)["Ready"] == ("False", why_unready)


async def test_missing_program(pods: Pods):
    pod = await pods.ended(await pods.create(container("", command=["no-such-program"])))
    end = state(pod)["terminated"]
    assert (pod["status"]["phase"], end["exitCode"], end["reason"]) == ("Failed", 128, "StartError")
    assert "no-such-program" in end["message"]


@pytest.mark.parametrize(
    ("fields", "spec", "reason", "remedy"),
    [
        ({"command": None}, {}, "NoCommand", "Set `command`"),
        (
            {},
            {"volumes": [{"name": "v", "nfs": {"server": "localhost", "path": "/"}}]},
            "UnsupportedVolume",
            "hostPath",
        ),
        ({"resources": gpus(3)}, {"nodeName": "local-1"}, "OutOfnvidia.com/gpu", "capacity: 2"),
    ],
)
async def test_refusal(pods: Pods, fields, spec, reason, remedy):
    status = (await pods.ended(await pods.create(container("true", **fields), **spec)))["status"]
    assert (status["phase"], status["reason"]) == ("Failed", reason)
    assert remedy in status["message"]


async def test_events_tell_what_is_not_done(pods: Pods):
    name = await pods.create(container("true", livenessProbe={"exec": {"command": ["true"]}}))
    assert "unused is not pulled" in await pods.event(name, "ImageNotPulled")
    assert "livenessProbe of main" in await pods.event(name, "FieldsIgnored")


async def test_restart_on_failure(pods: Pods, tmp_path: Path):
    script = "if [ -e tried ]; then echo second; else touch tried; echo first; exit 3; fi"
    name = await pods.create(container(script, workingDir=str(tmp_path)), restartPolicy="OnFailure")
    pod = await pods.ended(name)
    [status] = pod["status"]["containerStatuses"]
    assert (pod["status"]["phase"], status["restartCount"]) == ("Succeeded", 1)
    assert status["lastState"]["terminated"]["exitCode"] == 3
    assert await pods.log(name) == ["second"]
    assert await pods.log(name, previous="true") == ["first"]


async def test_crash_loop_then_deletion(pods: Pods):
    name = await pods.create(container("exit 1"), restartPolicy="OnFailure", metadata=HELD)
    pod = await pods.until(name, lambda pod: "back-off 10s" in str(state(pod)))
    assert pod["status"]["phase"] == "Running"
    assert state(pod)["waiting"]["reason"] == "CrashLoopBackOff"
    await pods.delete(name)
    assert state(await pods.ended(name))["terminated"]["exitCode"] == 1


@pytest.mark.parametrize(
    ("trap", "phase", "code"),
    [(":", "Failed", 143), ("trap 'exit 0' TERM", "Succeeded", 0), ("trap '' TERM", "Failed", 137)],
)
async def test_deletion(pods: Pods, trap, phase, code):
    name = await pods.create(container(f"{trap}; {FOR_EVER}"), metadata=HELD)
    await pods.says(name, "up")
    assert conditions(await pods.get(name))["Ready"] == ("True", None)
    await pods.delete(name, grace=1)
    pod = await pods.ended(name)
    assert (pod["status"]["phase"], state(pod)["terminated"]["exitCode"]) == (phase, code)
    await pods.client.patch(PODS, Key(pods.namespace, name), {"metadata": {"finalizers": None}})
    await pods.gone(name)


async def test_eviction_keeps_its_cause(pods: Pods):
    name = await pods.create(container(FOR_EVER), metadata=HELD)
    await pods.says(name, "up")
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
    await pods.client.write("POST", PODS.path(pods.namespace, name, "eviction"), eviction)
    pod = await pods.ended(name)
    assert conditions(pod)["DisruptionTarget"] == ("True", "EvictionByEvictionAPI")


async def test_deletion_by_force_leaves_nothing(pods: Pods, shared_home: Path):
    mark = secrets.token_hex()
    name = await pods.create(container(f"trap '' TERM; {FOR_EVER} # {mark}"))
    await pods.says(name, "up")
    folder = shared_home / "cluster" / "pods" / (await pods.get(name))["metadata"]["uid"]
    assert folder.exists()
    await pods.delete(name, grace=0)
    await until(lambda: not folder.exists())
    assert not mentioning(mark)


async def test_deadline(pods: Pods):
    pod = await pods.ended(await pods.create(container(FOR_EVER), activeDeadlineSeconds=1))
    assert (pod["status"]["phase"], pod["status"]["reason"]) == ("Failed", "DeadlineExceeded")


async def test_init_containers_and_sidecars_keep_their_order(pods: Pods, tmp_path: Path):
    here = {"workingDir": str(tmp_path)}
    sidecar = f"trap 'echo sidecar stops >>order; exit 9' TERM; touch armed; {FOR_EVER}"
    name = await pods.create(
        container("until [ -e armed ]; do sleep 0.01; done; echo main >>order", **here),
        initContainers=[
            container("echo init >>order", "init", **here),
            container(sidecar, "sidecar", restartPolicy="Always", **here),
        ],
    )
    assert (await pods.ended(name))["status"]["phase"] == "Succeeded"
    assert (tmp_path / "order").read_text().splitlines() == ["init", "main", "sidecar stops"]


async def test_failed_init_container(pods: Pods):
    name = await pods.create(container("true"), initContainers=[container("exit 2", "init")])
    pod = await pods.ended(name)
    assert pod["status"]["phase"] == "Failed"
    assert state(pod) == {"waiting": {"reason": "PodInitializing"}}
    assert conditions(pod)["Initialized"] == ("False", "ContainersNotInitialized")


async def test_no_gpu_is_handed_out_twice(pods: Pods):
    script = f"echo $CUDA_VISIBLE_DEVICES; {FOR_EVER}"
    names = [await pods.create(container(script, resources=gpus(1))) for _ in range(4)]
    for name in names:
        await pods.says(name, "up")
    assert len({(await pods.log(name))[0] for name in names} - {""}) == 4
    assert await pods.output(container('echo "[${CUDA_VISIBLE_DEVICES-unset}]"')) == ["[]"]


async def test_the_job_controller_believes_it(pods: Pods):
    jobs = Resource("batch/v1", "jobs")
    template = {"restartPolicy": "Never", "containers": [container("test $JOB_COMPLETION_INDEX")]}
    spec = {"completionMode": "Indexed", "completions": 3, "parallelism": 3}
    job = {"metadata": {"name": "job"}, "spec": {**spec, "template": {"spec": template}}}
    await pods.client.create(jobs, pods.namespace, job)

    async def complete() -> Json | None:
        status = (await pods.client.get(jobs, Key(pods.namespace, "job"), Json))["status"]
        return status if "completionTime" in status else None

    status = await until(complete)
    assert (status["completedIndexes"], status.get("failed")) == ("0-2", None)


async def test_nodes(pods: Pods):
    nodes = await pods.client.list(NODES, Json)
    assert [n["metadata"]["labels"]["kubernetes.io/hostname"] for n in nodes] == [
        "local-1",
        "local-2",
    ]
    offered = {"cpu", "memory", "pods", "ephemeral-storage", "nvidia.com/gpu"}
    assert all(node["status"]["allocatable"].keys() == offered for node in nodes)
    assert not any(node["spec"].get("taints") for node in nodes)


async def test_a_pod_with_a_claim_runs_if_a_slice_offers_the_device(pods: Pods):
    kubectl, driver = Kubectl(pods.client, pods.namespace, None), f"{pods.namespace}.example.com"
    everywhere = claims.resource_slice("pool", 1, driver, allNodes=True)
    offered = claims.device_class(driver, driver), everywhere
    await kubectl.create(*offered, claims.claim_template("one", claims.exactly(1, driver)))
    user = container("echo ran", resources={"claims": [{"name": "one"}]})
    assert await pods.output(user, **claims.claiming("one")) == ["ran"]
    for each in offered:
        await kubectl.delete(each["kind"], each["metadata"]["name"])

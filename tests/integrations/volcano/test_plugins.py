"""The names, variables and files that Volcano's plugins give, which users' scripts rely on."""

import json

import pytest

from muster.api.errors import BadField
from tests.integrations.volcano.vcjobs import dependents, pod, read, variables
from tests.support.manifests import container
from tests.support.volcano import task

WITH_INIT = {"initContainers": [container({}, "init")]}
PAIR = task("master", pod=WITH_INIT), task("worker", 2, pod=WITH_INIT)
OURS = {"volcano.sh/job-name": "j", "volcano.sh/job-namespace": "team"}
NO_HOSTS = {"svc": ["--inject-hosts-env=false"]}
TORCH = {"MASTER_ADDR": "j-master-0.j", "MASTER_PORT": "23456", "WORLD_SIZE": "3"}
HOSTS = {
    "VC_MASTER_HOSTS": "j-master-0.j",
    "VC_MASTER_NUM": "1",
    "VC_WORKER_HOSTS": "j-worker-0.j,j-worker-1.j",
    "VC_WORKER_NUM": "2",
}


@pytest.mark.parametrize(
    ("plugins", "replica", "expected", "in_init_containers"),
    [
        ({}, ("worker", 1), {}, True),
        ({"env": []}, ("worker", 1), {"VC_TASK_INDEX": "1", "VK_TASK_INDEX": "1"}, True),
        ({"svc": []}, ("worker", 1), HOSTS, True),
        ({"mpi": []}, ("master", 0), HOSTS | {"MPI_HOST": "j-worker-0.j,j-worker-1.j"}, True),
        ({"mpi": []}, ("worker", 0), HOSTS, True),
        (
            {"mpi": ["--master=worker", "-worker", "master"], **NO_HOSTS},
            ("worker", 0),
            {"MPI_HOST": "j-master-0.j"},
            True,
        ),
        ({"pytorch": [], **NO_HOSTS}, ("master", 0), TORCH | {"RANK": "0"}, False),
        (
            {"pytorch": ["--port=7"], **NO_HOSTS},
            ("worker", 1),
            TORCH | {"RANK": "2", "MASTER_PORT": "7"},
            False,
        ),
    ],
)
def test_variables(plugins, replica, expected, in_init_containers):
    job = read(*PAIR, plugins=plugins)
    assert variables(job, *replica) == expected
    assert variables(job, *replica, "initContainers") == (expected if in_init_containers else {})


@pytest.mark.parametrize(
    ("plugins", "objects"),
    [
        ({"env": []}, []),
        ({"ssh": []}, ["Secret/j-ssh"]),
        ({"svc": ["--disable-network-policy"]}, ["ConfigMap/j-svc", "Service/j"]),
        ({"pytorch": []}, ["ConfigMap/j-svc", "Service/j", "NetworkPolicy/j"]),
        ({"tensorflow": []}, ["ConfigMap/j-svc", "Service/j", "NetworkPolicy/j"]),
        ({"mpi": []}, ["ConfigMap/j-svc", "Service/j", "NetworkPolicy/j", "Secret/j-ssh"]),
    ],
)
def test_objects(plugins, objects):
    assert list(dependents(read(*PAIR, plugins=plugins))) == objects


def test_svc_names_each_pod_and_lists_them_in_files():
    named = task("ps", 2, pod={"hostname": "one", "subdomain": "own"})
    job = read(task("gpu-worker", 2), named, plugins={"svc": ["--publish-not-ready-addresses"]})
    made, spec = dependents(job), pod(job, "gpu-worker", 1)["spec"]

    assert (spec["hostname"], spec["subdomain"]) == ("j-gpu-worker-1", "j")
    assert pod(job, "ps", 1)["spec"]["hostname"] == "one"
    assert spec["volumes"] == [{"name": "j-svc", "configMap": {"name": "j-svc"}}]
    assert spec["containers"][0]["volumeMounts"] == [{"name": "j-svc", "mountPath": "/etc/volcano"}]
    assert made["ConfigMap/j-svc"]["data"] == {
        "gpu_worker.host": "j-gpu-worker-0.j\nj-gpu-worker-1.j",
        "VC_GPU_WORKER_HOSTS": "j-gpu-worker-0.j,j-gpu-worker-1.j",
        "VC_GPU_WORKER_NUM": "2",
        "ps.host": "one.own",
        "VC_PS_HOSTS": "one.own",
        "VC_PS_NUM": "1",
    }
    headless = {"clusterIP": "None", "selector": OURS, "publishNotReadyAddresses": True}
    assert made["Service/j"]["spec"] == headless
    own = {"podSelector": {"matchLabels": OURS}}
    policy = own | {"ingress": [{"from": [own]}], "policyTypes": ["Ingress"]}
    assert made["NetworkPolicy/j"]["spec"] == policy


@pytest.mark.parametrize(
    ("flags", "folder", "mode", "keys", "port"),
    [
        ([], "/root/.ssh", 0o600, ("PRIVATE", "PUBLIC"), 22),
        (["--ssh-key-file-path=/k", "--ssh-port=2"], "/k", 0o644, ("PRIVATE", "PUBLIC"), 2),
        (
            ["--ssh-private-key", "--a=", "--ssh-public-key=b="],
            "/root/.ssh",
            0o600,
            ("--a=", "b="),
            22,
        ),
    ],
)
def test_ssh(flags, folder, mode, keys, port):
    job = read(task(pod=WITH_INIT), plugins={"ssh": flags})
    files, spec = dependents(job)["Secret/j-ssh"]["stringData"], pod(job, "worker")["spec"]

    assert files == {
        "id_rsa": keys[0],
        "id_rsa.pub": keys[1],
        "authorized_keys": keys[1],
        "config": "StrictHostKeyChecking no\nUserKnownHostsFile /dev/null\n"
        f"Host j-worker-0\n  HostName j-worker-0.j\n  Port {port}\n",
    }
    items = [{"key": name, "path": f".ssh/{name}"} for name in files]
    secret = {"secretName": "j-ssh", "items": items, "defaultMode": mode}
    assert spec["volumes"] == [{"name": "j-ssh", "secret": secret}]
    for each in spec["containers"] + spec["initContainers"]:
        assert each["volumeMounts"] == [{"name": "j-ssh", "mountPath": folder, "subPath": ".ssh"}]


@pytest.mark.parametrize(
    ("plugin", "name", "port"), [("mpi", "mpijob-port", 22), ("pytorch", "pytorchjob-port", 23456)]
)
def test_a_port_is_opened_unless_the_container_has_it(plugin, name, port):
    own = [{"containerPort": port}]
    worker = task(pod={"containers": [container({}, ports=own)]})
    job = read(task("master"), worker, plugins={plugin: []})
    ports = [pod(job, each)["spec"]["containers"][0]["ports"] for each in ("master", "worker")]
    assert ports == [[{"name": name, "containerPort": port}], own]


def test_pytorchs_workers_may_wait_for_the_master():
    flags = ["--wait-master-enabled", "--wait-master-timeout=9", "--wait-master-image=tiny"]
    job = read(task("master"), task(), plugins={"pytorch": flags})
    (waiter,) = pod(job, "worker")["spec"]["initContainers"]
    assert (waiter["name"], waiter["image"]) == ("wait-for-master", "tiny")
    assert waiter["command"][-3:] == ["j-master-0.j", "23456", "9"]
    assert "initContainers" not in pod(job, "master")["spec"]


@pytest.mark.parametrize(
    ("of_pod", "own", "added"),
    [
        ({}, {"allowPrivilegeEscalation": False}, {}),
        ({"runAsUser": 7}, {"runAsNonRoot": True}, {}),
        ({"runAsNonRoot": True}, {"allowPrivilegeEscalation": False}, {"runAsUser": 65534}),
    ],
)
def test_pytorchs_waiter_is_admitted_wherever_the_worker_is(of_pod, own, added):
    main = container({"cpu": 2}, securityContext=own)
    worker = task(pod={"containers": [main], "securityContext": of_pod})
    job = read(task("master"), worker, plugins={"pytorch": ["--wait-master-enabled"]})
    (waiter,) = pod(job, "worker")["spec"]["initContainers"]
    assert (waiter["securityContext"], waiter["resources"]) == (own | added, main["resources"])


def test_pytorch_with_no_master_task_only_turns_on_svc():
    job, plain = read(plugins={"pytorch": ["--wait-master-enabled"]}), read(plugins={"svc": []})
    assert (job.policy(), pod(job, "worker")) == (plain.policy(), pod(plain, "worker"))
    assert dependents(job) == dependents(plain)
    assert job.fields_without_effect() == ["spec.plugins.pytorch (no task is called 'master')"]


def test_tf_config():
    job = read(task("store"), task(replicas=2), plugins={"tensorflow": ["--ps=store"]})
    cluster = {"ps": ["j-store-0.j:2222"], "worker": ["j-worker-0.j:2222", "j-worker-1.j:2222"]}
    for name, kind, index in (("store", "ps", 0), ("worker", "worker", 1)):
        config = json.loads(variables(job, name, index)["TF_CONFIG"])
        assert config == {"cluster": cluster, "task": {"type": kind, "index": index}}
    assert "TF_CONFIG" not in variables(read(plugins={"tensorflow": []}), "worker")


def test_ray_starts_the_named_containers_and_serves_the_head():
    tasks = (
        task(name, pod={"containers": [container({}, name), container({}, "other")]})
        for name in ("head", "worker")
    )
    job = read(*tasks, plugins={"ray": ["--dashboardPort=80"]})
    head, other = pod(job, "head")["spec"]["containers"]
    worker, _ = pod(job, "worker")["spec"]["containers"]
    ports = {"gcs": 6379, "dashboard": 80, "client-server": 10001}

    assert head["command"][-1] == (
        "ray start --head --block --dashboard-host=0.0.0.0 --port=6379 --dashboard-port=80"
        " --ray-client-server-port=10001"
    )
    assert worker["command"] == ["sh", "-c", "ray start --block --address=j-head-0.j:6379"]
    assert other.keys().isdisjoint({"command", "ports"})
    assert {each["name"]: each["containerPort"] for each in head["ports"]} == ports
    service = dependents(job)["Service/j-head-svc"]["spec"]
    assert {each["name"]: each["port"] for each in service["ports"]} == ports
    assert service["selector"] == OURS | {"volcano.sh/task-spec": "head"}


@pytest.mark.parametrize(
    ("plugins", "complaint"),
    [
        ({"horovod": []}, "'horovod', which muster does not know; remove it, or choose from env,"),
        ({"mpi": []}, "needs a task called 'master'; name yours with --master=TASK"),
        ({"ray": []}, "name yours with --head=TASK"),
        ({"tensorflow": ["--port=http"]}, "spec.plugins.tensorflow has --port='http'"),
        ({"ssh": ["--ssh-port=0"]}, "--ssh-port='0'"),
        ({"ssh": ["--ssh-port"]}, "--ssh-port=''"),
        ({"ssh": ["--ssh-public-key=k"]}, "half a key"),
        ({"svc": ["--disable-network-policy=maybe"]}, "'maybe'"),
    ],
)
def test_a_plugin_that_cannot_serve_fails_the_job(plugins, complaint):
    with pytest.raises(BadField, match=complaint):
        read(plugins=plugins).policy()

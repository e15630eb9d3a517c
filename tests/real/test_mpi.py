"""A real `mpirun`, over ssh, across two nodes."""

import sys
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.real import pods
from tests.support.manifests import manifest

PROGRAM = Path(__file__).with_name("all_reduce.py")
JOB = {"volcano.sh/job-name": "mpi"}
WORKERS = JOB | {"volcano.sh/task-spec": "worker"}

# A worker's name resolves only once it is ready, and nothing starts the master any later.
MPIRUN = f"""
for host in $(cat /etc/volcano/worker.host); do
    until ssh -o ConnectTimeout=5 $host true 2>/dev/null; do sleep 0.2; done
done
mpirun --allow-run-as-root --hostfile /etc/volcano/worker.host --map-by node --bind-to none \
    -np 2 {sys.executable} {PROGRAM}
"""
TASKS = [
    {"name": "master", "replicas": 1, "template": pods.template("sh", "-c", MPIRUN)},
    {
        "name": "worker",
        "replicas": 2,
        "template": pods.template("/usr/sbin/sshd", "-D", "-e", affinity=pods.apart(WORKERS)),
    },
]


async def test_mpirun_reaches_workers_on_two_nodes_over_ssh(kubectl):
    await kubectl.create(*as_the_ssh_and_svc_plugins_would(TASKS))

    said = await pods.output(kubectl, "mpi-master-0")

    ranks = sorted(line for line in said.splitlines() if line.startswith("rank"))
    assert ranks == ["rank 0 on mpi-worker-0 has 3", "rank 1 on mpi-worker-1 has 3"], said
    workers = await kubectl.list("Pod", "volcano.sh/task-spec=worker")
    assert len({pod["spec"]["nodeName"] for pod in workers}) == 2


def as_the_ssh_and_svc_plugins_would(tasks):
    """What a Volcano Job named `mpi` with these tasks comes to."""
    names = {t["name"]: [f"mpi-{t['name']}-{i}" for i in range(t["replicas"])] for t in tasks}
    hosts = {f"{task}.host": "\n".join(f"{n}.mpi" for n in names[task]) for task in names}
    keys = _ssh_files([name for each in names.values() for name in each])
    items = [{"key": name, "path": f".ssh/{name}"} for name in keys]
    volumes = [
        {"name": "ssh", "secret": {"secretName": "mpi-ssh", "items": items, "defaultMode": 0o600}},
        {"name": "svc", "configMap": {"name": "mpi-svc"}},
    ]
    mounts = [
        {"name": "ssh", "mountPath": "/root/.ssh", "subPath": ".ssh"},
        {"name": "svc", "mountPath": "/etc/volcano"},
    ]
    yield manifest("v1", "Secret", "mpi-ssh", stringData=keys)
    yield manifest("v1", "ConfigMap", "mpi-svc", data=hosts)
    yield pods.headless_service("mpi", JOB)
    for task in tasks:
        labels = JOB | {"volcano.sh/task-spec": task["name"]}
        spec = task["template"]["spec"] | {"subdomain": "mpi", "volumes": volumes}
        spec["containers"] = [each | {"volumeMounts": mounts} for each in spec["containers"]]
        for name in names[task["name"]]:
            yield manifest("v1", "Pod", name, labels=labels, spec=spec | {"hostname": name})


def _ssh_files(pod_names):
    key = rsa.generate_private_key(65537, 2048)
    private = key.private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.TraditionalOpenSSL,
        serialization.NoEncryption(),
    )
    public = key.public_key().public_bytes(
        serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH
    )
    aliases = "".join(f"Host {name}\n  HostName {name}.mpi\n" for name in pod_names)
    return {
        "id_rsa": private.decode(),
        "id_rsa.pub": public.decode(),
        "authorized_keys": public.decode(),
        "config": f"StrictHostKeyChecking no\nUserKnownHostsFile /dev/null\n{aliases}",
    }

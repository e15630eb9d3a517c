"""A real Ray head and two workers, as one of Kueue's pod groups."""

import pytest

from muster.api.kueue import constants as kueue
from tests.real import pods
from tests.support import manifests, pypi
from tests.support.kubectl import condition, dig

RAY = (
    *("ray==2.60.0", "msgpack==1.2.4", "protobuf==7.37.1", "jsonschema==4.26.0"),
    *("jsonschema-specifications==2025.9.1", "referencing==0.37.0", "rpds-py==2026.9.1"),
)
# The script's first line names the interpreter that installed it, which the image lacks.
START = (
    "python /ray/bin/ray start --node-ip-address=$IP --object-store-memory=80000000"
    " --disable-usage-stats"
)
# Even with its statistics off, a head that lacks the first file asks which cloud it is in.
HEAD = f"""
echo '{{}}' > ~/ray_bootstrap_config.yaml
{START} --head --port=6379 --num-cpus=0 --include-dashboard=false || exit
until [ -e $0/worker-2 ] && [ -e $0/worker-3 ]; do sleep 0.2; done
python -c "$1" && touch $0/done
"""
WORKER = f"""
until head=$(getent hosts head) && bash -c ': </dev/tcp/head/6379' 2>/dev/null; do sleep 0.2; done
{START} --address=${{head%% *}}:6379 --num-cpus=1 --resources="{{\\"$HOSTNAME\\": 1}}" || exit
touch $0/$HOSTNAME
until [ -e $0/done ]; do sleep 0.2; done
"""
DRIVER = """
import os, socket, ray
ray.init(os.environ["IP"] + ":6379", _node_ip_address=os.environ["IP"])
square = ray.remote(lambda n: f"{socket.gethostname()} says {n * n}")
tasks = [square.options(resources={f"worker-{n}": 1}).remote(n) for n in (2, 3)]
print("\\n".join(ray.get(tasks)))
"""


@pytest.fixture(scope="module")
def ray():
    return pypi.installed("ray", RAY)


async def test_a_head_and_its_workers_start_together_and_run_tasks(ray, muster, kubectl, shared):
    def member(name, script, *arguments):
        settings = {"PYTHONPATH": "/ray", "HOME": "/tmp", "RAY_USAGE_STATS_ENABLED": "0"}
        env = [{"name": key, "value": value} for key, value in settings.items()]
        env.append({"name": "IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}})
        pod = pods.pod(
            name,
            *("sh", "-c", script, shared, *arguments),
            labels={kueue.QUEUE: "team", kueue.POD_GROUP: "ray", "role": name},
            container={"env": env, "volumeMounts": [{"name": "ray", "mountPath": "/ray"}]},
            volumes=[{"name": "ray", "hostPath": {"path": str(ray)}}],
            affinity=pods.apart({kueue.POD_GROUP: "ray"}),
        )
        pod["metadata"]["annotations"] = {kueue.POD_GROUP_COUNT: "3"}
        return pod

    await kubectl.create(*manifests.queue(cpu=1), pods.headless_service("head", {"role": "head"}))
    first = await kubectl.create(member("worker-2", WORKER), member("head", HEAD, DRIVER))
    assert dig(first, "spec.schedulingGates")
    await kubectl.create(member("worker-3", WORKER))

    said = await pods.output(kubectl, "head")

    assert said.count("worker-2 says 4\nworker-3 says 9\n") == 1, said
    ended = [await pods.until_phase(kubectl, f"worker-{n}", "Succeeded") for n in (2, 3)]
    assert len({pod["spec"]["nodeName"] for pod in ended}) == 2
    await kubectl.until(
        "Workload", "ray", lambda w: condition(w, "Finished") == ("True", "Succeeded")
    )
    await kubectl.usage("team", {})

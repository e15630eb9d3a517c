"""A job is charged what the API server gives its pods. Here the API server is the judge."""

import contextlib
import random

import msgspec
import pytest

from muster.api.k8s.pod import PodSpec
from muster.api.k8s.quantity import parse_all
from muster.api.podspec.defaults import PodDefaults
from muster.kube.errors import Forbidden, Invalid
from tests.support.manifests import cluster_queue, flavor, group, job, local_queue, manifest

SPELLINGS = {
    "cpu": [1, 2, "100m", "0.25", "1500m", "2e-1", "1.0001", "300000u", ".5", "+1"],
    "memory": ["1Gi", "100M", "0.1Gi", "129e6", "123456789", "512Mi", "2G", "1500Ki"],
    "ephemeral-storage": ["1G", "2Gi"],
}
LIMITS = [
    [],
    [
        {
            "type": "Container",
            "default": {"cpu": 2},
            "defaultRequest": {"cpu": "200m", "memory": "1Mi"},
        }
    ],
]


def random_spec(chance):
    def resources(names):
        def some(share):
            return {n: chance.choice(SPELLINGS[n]) for n in names if chance.random() < share}

        return {"requests": some(0.4), "limits": some(0.3)}

    def container(name):
        return {"name": name, "image": "none", "resources": resources(SPELLINGS)}

    spec = {
        "containers": [container(f"main-{n}") for n in range(chance.randint(1, 2))],
        "initContainers": [
            container(f"init-{n}") | chance.choice([{}, {"restartPolicy": "Always"}])
            for n in range(chance.randint(0, 3))
        ],
    }
    if chance.random() < 0.3:
        spec["resources"] = {
            chance.choice(["requests", "limits"]): chance.choice(
                [{"cpu": 6}, {"memory": "9Gi"}, {"cpu": 1}]
            )
        }
    if chance.random() < 0.3:
        spec["runtimeClassName"] = "heavy"
    return spec


def read(model, stored):
    return msgspec.json.decode(msgspec.json.encode(stored), type=model)


@pytest.mark.parametrize("limits", LIMITS)
async def test_requests_match_the_pod_that_the_server_would_make(kubectl, limits):
    runtime = manifest("node.k8s.io/v1", "RuntimeClass", "heavy", handler="heavy")
    await kubectl.apply(runtime | {"overhead": {"podFixed": {"cpu": "250m", "memory": "1Mi"}}})
    if limits:
        await kubectl.create(manifest("v1", "LimitRange", "limits", spec={"limits": limits}))
    chance, compared = random.Random(1), 0
    for spec in (random_spec(chance) for _ in range(120)):
        with contextlib.suppress(Invalid, Forbidden):
            body = manifest("v1", "Pod", "p", spec=spec)
            made = (await kubectl.create(body, query={"dryRun": "All"}))["spec"]
            assert PodDefaults().read("", read(PodSpec, made), {}).requests == requests_of(made)
            compared += 1
    assert compared > 10


def requests_of(spec):
    """Second by second through the pod's life, with no defaults left to apply."""

    def of(part):
        return parse_all(part.get("resources", {}).get("requests"), "")

    moments, sidecars = [], []
    for each in spec.get("initContainers", ()):
        moments.append([*sidecars, of(each)])
        sidecars += [of(each)] * (each.get("restartPolicy") == "Always")
    moments.append([*sidecars, *map(of, spec["containers"])])
    peak = {
        name: max(sum(part[name] for part in moment) for moment in moments) for name in SPELLINGS
    }
    overhead = parse_all(spec.get("overhead"), "")
    total = {name: of(spec).get(name, peak[name]) + overhead[name] for name in SPELLINGS}
    return {name: amount for name, amount in total.items() if amount}


async def test_a_waiting_job_follows_the_limit_range(muster, kubectl, kubelets):
    limits = [{"type": "Container", "defaultRequest": {"memory": "3Gi"}}]
    await kubectl.create(manifest("v1", "LimitRange", "limits", spec={"limits": limits}))
    groups = [group(any={"cpu": "0.3", "memory": "2Gi"})]
    await kubectl.create(flavor(), cluster_queue(resourceGroups=groups), local_queue())
    await kubectl.create(job("train", cpu="0.1", pods=3))
    assert "needs 9Gi memory" in await kubectl.waits("train", "TooLarge")

    limits[0]["defaultRequest"]["memory"] = "0.5Gi"
    await kubectl.patch("LimitRange", "limits", spec={"limits": limits})

    await kubectl.usage("team", {"any/cpu": "300m", "any/memory": "1536Mi"})

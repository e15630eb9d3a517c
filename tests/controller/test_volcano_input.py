"""Volcano Jobs that are wrong: what the API server refuses, and what fails at once."""

import copy

import pytest

from muster.integrations.volcano.job.job import Job
from muster.kube.errors import Invalid
from muster.kube.resource import Key, resource_of
from tests.support.manifests import group, queue
from tests.support.volcano import names, on, reaches, task, uids, vcjob
from tests.support.waiting import until

DRY_RUN = {"dryRun": "All"}
RESTART = "RestartJob"


@pytest.mark.parametrize(
    ("job", "complaint"),
    [
        (vcjob("j", task("a"), task("a")), "two tasks have the same name"),
        (vcjob("j", task("Worker")), r"spec.tasks\[0\].name"),
        (vcjob("j", tasks=[]), "at least 1 items"),
        (vcjob("j", task(replicas=-1)), "replicas"),
        (vcjob("j", task(minAvailable=2)), "above the task's replicas"),
        (vcjob("j", task("a"), task("b"), minAvailable=3), "above the replicas of all tasks"),
        (vcjob("j", task("a", 10_000), task("b")), "a gang may have 10000 pods"),
        (vcjob("j", task(replicas=2**31 - 1)), "a gang may have 10000 pods"),
        (vcjob("j" * 54, task(replicas=11)), "over 63 characters"),
        (vcjob("j", task(partitionPolicy={"totalPartitions": 2, "partitionSize": 2})), "times"),
        (
            vcjob(
                "j",
                policies=[on("PodFailed", RESTART), {"events": ["PodFailed"], "action": RESTART}],
            ),
            "same event",
        ),
        (vcjob("j", task(policies=[on(3, RESTART), on(3, "AbortJob")])), "same exitCode"),
        (vcjob("j", policies=[on("*", RESTART), on("PodFailed", RESTART)]), "answers every event"),
        (vcjob("j", policies=[on(0, RESTART)]), "exitCode 0 is a success"),
        (vcjob("j", policies=[on("PodFailed", RESTART, exitCode=1)]), "either events or"),
        (vcjob("j", policies=[{"action": RESTART}]), "either events or"),
        (vcjob("j", policies=[on("PodExploded", RESTART)]), "supported values"),
        (vcjob("j", volumes=[{"mountPath": "/data"}]), "either volumeClaimName"),
        (
            vcjob("j", volumes=[{"mountPath": "/a", "volumeClaimName": n} for n in "xy"]),
            "same mountPath",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_the_api_server_refuses(kubectl, job, complaint):
    with pytest.raises(Invalid, match=complaint):
        await kubectl.create(job, query=DRY_RUN)


async def test_the_largest_gang_and_the_longest_name_are_accepted(kubectl):
    for job in (vcjob("j", task(replicas=10_000)), vcjob("j" * 54, task(replicas=10))):
        assert (await kubectl.create(job, query=DRY_RUN))["spec"]["queue"] == "default"


async def test_the_longest_lists_are_accepted_and_can_be_updated(kubectl):
    codes = [on(code, RESTART) for code in range(1, 256)]
    tasks = [task(f"t{n}") for n in range(1023)]
    last = task("last", dependsOn={"name": [each["name"] for each in tasks]}, policies=codes[:32])
    volumes = [{"mountPath": f"/{n}", "volumeClaimName": f"c{n}"} for n in range(256)]
    job = vcjob("many", *tasks, last, policies=[*codes, on("*", RESTART)], volumes=volumes)
    await kubectl.create(job)
    try:
        assert (await kubectl.patch("vcjob", "many", spec={"minAvailable": 1}))["spec"]["tasks"]
    finally:
        await kubectl.delete("vcjob", "many")


async def test_a_hundred_tasks_take_turns(kubectl, muster, kubelets):
    tasks = (task(f"t{n}") for n in range(100))
    await kubectl.create(*queue(cpu=4), vcjob("many", *tasks, minAvailable=1))
    for first in (0, 4):
        wanted = [f"many-t{n}-0" for n in range(first, first + 4)]
        await until(lambda wanted=wanted: names(kubelets.live("many")) == wanted, wanted)
        await kubelets.finish("many", 4)
    assert kubelets.most_at_once() == 4


async def test_only_sizes_and_the_priority_may_change(kubectl):
    tasks = (await kubectl.create(vcjob("train", task(replicas=2))))["spec"]["tasks"]
    other_image = copy.deepcopy(tasks)
    other_image[0]["template"]["spec"]["containers"][0]["image"] = "another"
    try:
        for field, spec in {
            "queue": {"queue": "other"},
            "plugins": {"plugins": {"env": []}},
            "policies": {"policies": [on("*", RESTART)]},
            "name": {"tasks": [*tasks, task("more")]},
            "template": {"tasks": other_image},
        }.items():
            with pytest.raises(Invalid, match=f"{field} cannot change"):
                await kubectl.patch("vcjob", "train", spec=spec)
        resized = [tasks[0] | {"replicas": 5, "minAvailable": 3}]
        changes = {"tasks": resized, "minAvailable": 4, "priorityClassName": "high"}
        assert (
            changes.items() <= (await kubectl.patch("vcjob", "train", spec=changes))["spec"].items()
        )
    finally:
        await kubectl.delete("vcjob", "train")


async def test_a_running_job_is_scaled_as_a_go_client_writes_it(kubectl, muster, kubelets):
    written = task(replicas=2, requests={"cpu": 1, "memory": "1024Mi"}, pod={"volumes": []})
    written["template"]["spec"]["initContainers"] = [{"name": "init", "image": "none"}]
    policies = [on("PodPending", "AbortJob", timeout="10m")]
    quota = [group(any={"cpu": 3, "memory": "3Gi"})]
    job = vcjob("train", written | {"maxRetry": 0}, policies=policies, plugins={})
    await kubectl.create(*queue(resourceGroups=quota), job)
    before = await kubelets.running("train", 2)

    async def put(cpu):
        stored = await kubectl.get("vcjob", "train")
        spec = task(replicas=3, requests={"cpu": cpu, "memory": "1Gi"})
        pod = spec["template"]["spec"]
        del pod["containers"][0]["resources"]["limits"], stored["spec"]["plugins"]
        pod["initContainers"] = [{"name": "init", "image": "none", "resources": {}}]
        spec["template"]["metadata"] = {"creationTimestamp": None}
        stored["spec"] |= {"tasks": [spec], "policies": [policies[0] | {"timeout": "10m0s"}]}
        await kubectl.client.replace(resource_of(Job), Key(kubectl.namespace, "train"), stored)

    await reaches(kubectl, "train", "Running", running=2)  # after which it is not written again
    with pytest.raises(Invalid, match=r"tasks\[\].template cannot change"):
        await put("999m")
    await put("1")

    assert uids(before) < uids(await kubelets.running("train", 3))
    await kubectl.usage("team", {"any/cpu": "3", "any/memory": "3Gi"})
    assert kubelets.seen == {"train": 3}


async def test_what_the_schema_cannot_see_fails_at_once_and_blocks_nobody(
    kubectl, muster, kubelets
):
    circle = task("a", dependsOn={"name": ["b"]}), task("b", dependsOn={"name": ["a"]})
    hopeless = {
        "'horovod', which muster does not know": vcjob("plugin", plugins={"horovod": []}),
        "goes in a circle": vcjob("circle", *circle),
        "pod template is malformed": vcjob("malformed", task(pod={"volumes": "none"})),
        "spec.restartPolicy: Unsupported": vcjob("invalid", task(pod={"restartPolicy": "Maybe"})),
    }
    await kubectl.create(*queue(cpu=2), *hopeless.values(), vcjob("sound"))

    for reason, job in hopeless.items():
        name = job["metadata"]["name"]
        assert reason in (await reaches(kubectl, name, "Failed"))["state"]["message"]
        assert reason in (await kubectl.event("Failed", name))["message"]
    await kubelets.running("sound")
    assert kubelets.seen == {"sound": 1}


async def test_fields_without_effect_are_named(kubectl, muster, kubelets):
    job = vcjob(
        "train",
        task(topologyPolicy="restricted"),
        networkTopology={"tier": 1},
        plugins={"svc": ["--colour=red"]},
    )
    await kubectl.create(*queue(), job)
    warning = (await kubectl.event("FieldsIgnored"))["message"]
    for field in (
        "spec.tasks[0].topologyPolicy",
        "spec.networkTopology.tier",
        "spec.plugins.svc[0]",
    ):
        assert field in warning
    await kubelets.running("train")

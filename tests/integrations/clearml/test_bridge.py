"""Tasks on their way through the real controller. The tests play user, agent and node."""

import json

import pytest

from tests.support.kubectl import dig
from tests.support.manifests import job, priority_class, queue, template
from tests.support.waiting import until

QUICK = {"pollInterval": "50ms", "abortTimeout": "1s", "imageTimeout": "0s"}
TASK = "muster/clearml-task"


class Lab:
    def __init__(self, clearml, gateway, controller, kubectl, kubelets, name, folder):
        self.clearml, self.gateway, self.controller = clearml, gateway, controller
        self.kubectl, self.kubelets, self.name, self.folder = kubectl, kubelets, name, folder

    async def start(self, pod=None, **settings):
        policy = {"withinClusterQueue": "LowerPriority"}
        await self.kubectl.create(*queue(cpu=1, preemption=policy), priority_class("high", 9))
        self.queue = await self.clearml.queue(self.name)
        (self.folder / "pod.json").write_text(json.dumps(pod or template(cpu=1)))
        self.controller.flags += [
            f"--clearml-queue={self.name}={self.kubectl.namespace}/team",
            f"--clearml-template={self.folder / 'pod.json'}",
        ]
        await self.controller.start(clearml=QUICK | settings)
        return self

    async def enqueue(self, **container):
        return await self.clearml.enqueue(self.queue, **container)

    async def jobs(self, task):
        found = await self.kubectl.list("Job", f"{TASK}={task}")
        return sorted(found, key=lambda each: "finalizers" in each["metadata"])

    def pods(self, task):
        return [p for p in self.kubelets.pods.values() if p["metadata"]["labels"].get(TASK) == task]

    async def pod(self, task, other_than=None):
        def probe():
            new = (
                p
                for p in self.pods(task)
                if p["metadata"]["uid"] != dig(other_than, "metadata.uid")
            )
            return next((p for p in new if p["status"]["phase"] == "Running"), None)

        return await until(probe, f"a pod for {task}")

    async def running(self, **container):
        task = await self.enqueue(**container)
        pod = await self.pod(task)
        assert await self.clearml.begin(task)
        return task, pod

    async def closed(self, task):
        """What `muster jobs` says of its last Job, once every pod is gone."""

        async def probe():
            jobs = await self.jobs(task)
            return not self.pods(task) and all("finalizers" not in j["metadata"] for j in jobs)

        await until(probe, f"the Jobs of {task} to be closed")
        shown = await self.controller.command("jobs", "-n", self.kubectl.namespace, "-o", "json")
        ours = [each for each in json.loads(shown)["items"] if task in each["name"]]
        return [(each["state"], each["reason"]) for each in ours]


@pytest.fixture
async def lab(clearml, gateway, controller, kubectl, kubelets, queue_name, tmp_path):
    yield Lab(clearml, gateway, controller, kubectl, kubelets, queue_name, tmp_path)
    gateway.down = False
    gateway.refused.clear()
    gateway.open.set()


@pytest.mark.parametrize(("kind", "policy"), [("Pod", "Always"), ("Job", "OnFailure")])
async def test_a_task_that_fails_runs_once_whatever_the_template_says(
    lab, clearml, kubelets, kind, policy
):
    pod = template(cpu=1, restartPolicy=policy)
    spec = pod["spec"] if kind == "Pod" else {"backoffLimit": 9, "template": pod}
    await lab.start({"kind": kind, "spec": spec})
    task, pod = await lab.running()
    assert pod["spec"]["restartPolicy"] == "Never"

    await clearml.call("tasks.failed", task=task, status_reason="worker execution exit code 1")
    await kubelets.exit(pod, 0)

    assert await lab.closed(task) == [("Failed", "the task failed: worker execution exit code 1")]
    assert (clearml.runs, kubelets.seen.total()) == ([task], 1)

    await clearml.call("tasks.enqueue", task=task, queue=lab.queue)
    again = await lab.pod(task)
    assert await clearml.begin(task)
    await clearml.call("tasks.completed", task=task)
    await kubelets.exit(again, 1)
    assert ("Succeeded", None) in await lab.closed(task)


@pytest.mark.parametrize("withdrawal", ["tasks.dequeue", "tasks.stop", "tasks.delete"])
async def test_a_waiting_task_shows_why_and_can_be_withdrawn(lab, clearml, kubectl, withdrawal):
    await (await lab.start()).running()
    task = await lab.enqueue()
    await clearml.until(task, "queued", "muster: waiting for quota in ClusterQueue team")
    assert await clearml.entries(lab.queue) == [task]
    (waiting,) = await lab.jobs(task)
    assert waiting["metadata"]["annotations"]["muster/clearml-queue"] == lab.name

    force = {"force": True} if withdrawal == "tasks.delete" else {}
    await clearml.call(withdrawal, task=task, **force)

    await kubectl.until_gone("Job", waiting["metadata"]["name"])
    assert await clearml.entries(lab.queue) == []


async def test_an_abort_that_the_agent_ignores_ends_the_pod_by_force(lab, clearml):
    task, _ = await (await lab.start()).running()
    await clearml.call("tasks.stop", task=task)
    await clearml.until(task, "stopped", "did not stop in time")
    ((state, reason),) = await lab.closed(task)
    assert (state, reason.startswith("the task was aborted")) == ("Failed", True)


async def test_cancelling_shows_in_clearml_and_stops_the_pod_while_that_is_down(
    lab, clearml, gateway, kubectl
):
    running, _ = await (await lab.start()).running()
    waiting = await lab.enqueue()
    await clearml.until(waiting, "queued", "waiting for quota")
    gateway.down = True

    for task in (waiting, running):
        await kubectl.delete("Job", (await lab.jobs(task))[0]["metadata"]["name"])

    await until(lambda: not lab.pods(running))
    gateway.down = False
    for task in (waiting, running):
        await clearml.until(task, "stopped", "cancelled")
    await kubectl.until_none("Job")
    assert await clearml.entries(lab.queue) == []


@pytest.mark.parametrize("agent_says", [None, "user abort"])
async def test_a_preempted_task_goes_back_in_line(lab, clearml, kubectl, kubelets, agent_says):
    task, pod = await (await lab.start()).running()
    name = pod["metadata"]["labels"]["job-name"]
    kubelets.slow_to_stop.add(name)
    await kubectl.create(job("urgent", priority="high"))
    await kubelets.stopping(name)
    if agent_says:
        await clearml.call("tasks.stopped", task=task, status_reason=agent_says)
    kubelets.let_go(name)

    await clearml.until(task, "queued", "waiting for quota")

    assert "Preempted to accommodate" in lab.gateway.logged(task)
    await kubelets.finish("urgent")
    await lab.pod(task, other_than=pod)
    assert await clearml.begin(task)
    assert kubelets.most_at_once() == 1


async def test_a_task_that_was_put_back_can_be_dequeued(lab, clearml, kubectl):
    task, _ = await (await lab.start()).running()
    await kubectl.create(job("urgent", priority="high"))
    await clearml.until(task, "queued", "waiting for quota")
    await clearml.call("tasks.dequeue", task=task)
    await clearml.until(task, "created")


async def test_a_task_on_hold_is_not_left_running_for_the_watchdog_to_stop(lab, clearml, kubectl):
    task, pod = await (await lab.start()).running()
    name, where = pod["metadata"]["labels"]["job-name"], f"--namespace={kubectl.namespace}"

    await lab.controller.command("hold", name, where)

    await clearml.until(task, "queued", "back in line")
    (shown,) = json.loads(await lab.controller.command("jobs", where, "-o", "json"))["items"]
    assert (shown["state"], "`muster resume`" in shown["reason"]) == ("Held", True)
    assert await clearml.entries(lab.queue) == []
    await lab.controller.command("resume", name, where)
    await lab.pod(task, other_than=pod)


async def test_an_abort_is_not_lost_to_a_preemption(lab, clearml, gateway, kubectl, kubelets):
    task, _ = await (await lab.start(abortTimeout="1h")).running()
    await clearml.call("tasks.stop", task=task)
    await kubectl.create(job("urgent", priority="high"))
    await clearml.until(task, "stopped", "aborted")
    assert await clearml.entries(lab.queue) == []


@pytest.mark.parametrize("how", ["preempted", "rejected by its kubelet"])
async def test_a_task_whose_pod_is_lost_before_it_begins_keeps_its_entry(
    lab, clearml, kubectl, kubelets, how
):
    task = await (await lab.start()).enqueue()
    pod = await lab.pod(task)
    if how == "preempted":
        await kubectl.create(job("urgent", priority="high"))
        await kubelets.finish("urgent")
    else:
        await kubelets.report(pod, "Failed", {"waiting": {}}, reason="OutOfnvidia.com/gpu")
    await lab.pod(task, other_than=pod)
    assert await clearml.entries(lab.queue) == [task]
    assert not any(action == "tasks.enqueue" for action, _ in lab.gateway.calls)


@pytest.mark.parametrize(
    ("began", "phase", "state", "cause"),
    [
        (True, "Failed", {"terminated": {"exitCode": 137, "reason": "OOMKilled"}}, "out of memory"),
        (True, "Failed", {"terminated": {"exitCode": 137, "reason": "OOMKilled"}}, "code 137"),
        (False, "Failed", {"terminated": {"exitCode": 127, "message": "no python3"}}, "no python3"),
        (False, "Succeeded", {"terminated": {"exitCode": 0}}, "before the task began"),
        (
            False,
            "Running",
            {"waiting": {"reason": "ImagePullBackOff", "message": "nope:1"}},
            "nope:1",
        ),
    ],
)
async def test_a_pod_that_dies_fails_its_task_with_the_cause(
    lab, clearml, kubelets, began, phase, state, cause
):
    task = await (await lab.start()).enqueue()
    pod = await lab.pod(task)
    if began:
        await clearml.begin(task)

    await kubelets.report(pod, phase, state)

    await until(lambda: not lab.pods(task))
    failed = await clearml.task(task)
    assert (failed["status"], cause in failed["status_message"]) == ("failed", True)
    assert await clearml.entries(lab.queue) == []
    assert kubelets.seen.total() == 1


async def test_what_the_pod_is_given(lab, clearml, gateway, kubectl):
    arguments = "-e A=1 --privileged -v /:/host --env=CLEARML_API_HOST=elsewhere --shm-size 8g"
    task, pod = await (await lab.start()).running(image="torch:2", arguments=arguments)
    (container,) = pod["spec"]["containers"]
    env = {each["name"]: each.get("value") or each.get("valueFrom") for each in container["env"]}

    assert (container["name"], container["image"], env["A"]) == ("main", "torch:2", "1")
    assert env["CLEARML_API_HOST"].startswith("http://127.0.0.1")
    assert await kubectl.get("Secret", env["CLEARML_AUTH_TOKEN"]["secretKeyRef"]["name"])
    assert gateway.logged(task).endswith("no effect: --privileged, -v, --env CLEARML_API_HOST")
    visible = json.dumps([await kubectl.list(kind) for kind in ("Job", "Pod", "Workload", "Event")])
    assert clearml.keys[1] not in visible + lab.controller.log


async def test_a_task_that_cannot_be_run_fails_and_holds_up_no_other(lab, clearml):
    bad = await (await lab.start()).enqueue(arguments="-e 'A=1")
    await lab.running()
    await clearml.until(bad, "failed", "correct their quotes")


async def test_a_bad_template_takes_no_task(lab, clearml):
    await lab.start({"spec": {"containers": [{"resorces": {}}]}})
    task = await lab.enqueue()
    await clearml.until(task, "queued", "resorces")
    assert (await clearml.entries(lab.queue), await lab.jobs(task)) == ([task], [])


async def test_an_entry_that_an_ended_task_left_behind_is_removed(lab, clearml, gateway):
    gateway.down = True
    task = await (await lab.start()).enqueue()
    await clearml.call("tasks.stopped", task=task)
    gateway.down = False

    async def emptied():
        return not await clearml.entries(lab.queue)

    await until(emptied)
    assert ((await clearml.task(task))["status"], await lab.jobs(task)) == ("stopped", [])


@pytest.mark.parametrize("fault", ["down", "slow", "token", "refusal"])
async def test_a_troubled_server_delays_its_own_tasks_alone(
    lab, clearml, gateway, kubectl, kubelets, fault
):
    task, pod = await (await lab.start()).running()
    match fault:
        case "down":
            gateway.down = True
        case "slow":
            gateway.open.clear()
        case "token":
            gateway.expire_tokens()
        case "refusal":
            gateway.refused.add("tasks.enqueue")

    await kubectl.delete("Pod", pod["metadata"]["name"])
    await kubectl.create(job("other"))
    await kubelets.finish("other")

    gateway.down = False
    gateway.refused.clear()
    gateway.open.set()
    await lab.pod(task, other_than=pod)
    assert await clearml.begin(task)

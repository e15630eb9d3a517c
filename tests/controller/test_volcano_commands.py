"""Commands, and the PodGroup that a Volcano Job has."""

import math

from tests.support.kubectl import condition, dig, message
from tests.support.manifests import volcano_queue
from tests.support.volcano import command, reaches, task, vcjob


def plain(name, *tasks, **spec):
    return vcjob(name, *tasks, local_queue=None, **spec)


async def test_each_action_on_a_job(kubectl, kubelets, muster):
    await kubectl.create(plain("j"), plain("k"))
    await reaches(kubectl, "j", "Running")
    await kubectl.create(command("AbortJob", "j") | {"reason": "Lunch"})
    await reaches(kubectl, "j", "Aborted")
    assert (await kubectl.event("CommandIssued"))["message"] == "Carried out AbortJob: Lunch"
    await kubectl.create(command("ResumeJob", "j"))
    await reaches(kubectl, "j", "Running", retryCount=0)
    await kubectl.create(command("CompleteJob", "j"), command("TerminateJob", "k"))
    await reaches(kubectl, "j", "Completed")
    await reaches(kubectl, "k", "Terminated")
    await kubectl.until_none("Command")
    assert kubelets.seen["j"] == 2


async def test_a_crash_between_obeying_and_deleting_repeats_nothing(
    proxy, controller, kubectl, kubelets
):
    controller.kubeconfig = proxy.kubeconfig
    await controller.start()
    await kubectl.create(plain("j", maxRetry=10))
    await reaches(kubectl, "j", "Running")
    refusal = proxy.refuse(503, "DELETE", "/commands/", times=math.inf)
    second = command("RestartJob", "j") | {"metadata": {"name": "again"}}
    await kubectl.create(command("RestartJob", "j"), second)
    await refusal.struck()
    await reaches(kubectl, "j", "Running", retryCount=1)
    await controller.kill()
    refusal.lift()
    await controller.start()
    await kubectl.until_none("Command")
    await reaches(kubectl, "j", "Running", retryCount=2)
    await kubelets.running("j")
    assert kubelets.seen["j"] == 3


async def test_a_command_that_cannot_be_obeyed_is_deleted_with_the_reason(kubectl, muster):
    await kubectl.create(plain("j"))
    await reaches(kubectl, "j", "Running")
    for refused, words in [
        (command("AbortJob", "nobody"), "Job 'nobody' does not exist"),
        (command("Dance", "j"), "action is 'Dance'; for a Job, write one of AbortJob"),
        (command("TerminateJob", "j", uid="of-a-predecessor"), "correct target.uid"),
        (command("ResumeJob", "j"), "is not aborted"),
        (command("CompleteJob", "j", apiVersion="batch/v1"), "correct target.kind"),
        (command("CloseQueue", "root"), "always open"),
    ]:
        await kubectl.create(refused)
        event = await kubectl.event("CommandRefused", refused["metadata"]["name"])
        assert words in event["message"]
    await kubectl.until_none("Command")
    await reaches(kubectl, "j", "Running", retryCount=0)


async def test_a_jobs_pod_group_follows_it(proxy, controller, kubectl, kubelets):
    controller.kubeconfig = proxy.kubeconfig
    await controller.start()
    await kubectl.create(volcano_queue("small", capability={"cpu": 1}))
    kubelets.never_ready.add("j")
    job = await kubectl.create(plain("j", task("ps"), task("worker", 2, cpu=2), queue="small"))
    name = f"j-{job['metadata']['uid']}"

    group = await kubectl.until("PodGroup", name, lambda g: condition(g, "Unschedulable"))
    assert group["spec"] == {
        "minMember": 3,
        "minTaskMember": {"ps": 1, "worker": 2},
        "minResources": {"cpu": "5", "pods": "3"},
        "queue": "small",
    }
    assert group["status"]["phase"] == "Pending"
    assert "too large for Queue small" in message(group, "Unschedulable")

    await kubectl.patch("Queue", "small", spec={"capability": None})
    await kubectl.until("PodGroup", name, lambda g: dig(g, "status.phase") == "Inqueue")
    kubelets.let_go("j")
    group = await kubectl.until("PodGroup", name, lambda g: dig(g, "status.running") == 3)
    assert condition(group, "Scheduled") == ("True", "Scheduled")
    assert (await kubectl.run("get", "pg")).splitlines()[1].split()[1:4] == ["Running", "3", "3"]
    await kubelets.finish("j", 3)
    await kubectl.until_gone("PodGroup", name)
    assert len(proxy.writes("/podgroups")) <= 8

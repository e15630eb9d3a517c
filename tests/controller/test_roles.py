"""What the shipped roles let a batch user and a batch admin do, and what they do not."""

import aiohttp
import pytest

from muster.api.logs.kept_log import KeptLog
from muster.install import apply as install_apply
from muster.install.manifests import rbac
from muster.integrations import webhooks
from muster.kube import channels, kubeconfig
from muster.kube.client import Client
from muster.kube.errors import Forbidden, NotFound
from muster.kube.resource import PODS
from tests.cli.shell import Shell, environment
from tests.support.kubectl import Kubectl, dig
from tests.support.manifests import KUEUE, QUEUE, job, manifest, queue, template, workload
from tests.support.volcano import command, vcjob
from tests.support.waiting import until


async def test_a_user_cannot_take_quota_even_with_muster_down(muster, kubectl, kubelets, become):
    user, _ = await become(rbac.USER)
    admin, _ = await become(rbac.ADMIN, "ClusterRoleBinding")
    await user.create(job("unqueued", queue=None))
    await user.patch("Job", "unqueued", spec={"suspend": False, "parallelism": 0})
    await admin.create(*queue(cpu=2))
    await user.create(job("running", pods=2, completions=4))
    await kubelets.running("running", 2)
    await user.create(job("waiting"))
    await kubectl.waits("waiting")
    workload_name = (await kubectl.workload("waiting"))["metadata"]["name"]
    rule = {"apiGroups": [KUEUE, "batch"], "resources": ["workloads", "jobs"], "verbs": ["*"]}
    role = manifest(f"{rbac.GROUP}/v1", "ClusterRole", "workload-maker", rules=[rule])
    await install_apply.apply(kubectl.client, [role])
    maker, _ = await become("workload-maker")
    await maker.create(workload("ownerless"))
    await kubectl.until("Workload", "ownerless", lambda found: dig(found, "status.muster.wait"))
    await muster.kill()

    admission = {"admission": {"clusterQueue": "team"}}
    refused = [
        ("started by muster", "Job", "waiting", {"spec": {"suspend": False}}),
        ("cannot leave", "Job", "waiting", {"metadata": {"labels": {QUEUE: None}}}),
        ("change its queue", "Job", "running", {"metadata": {"labels": {QUEUE: "other"}}}),
        ("cannot grow", "Job", "running", {"spec": {"parallelism": 3}}),
        ("muster/undo", "Job", "running", {"metadata": {"annotations": {"muster/undo": "{}"}}}),
        ("spec.active", "Workload", workload_name, {"spec": {"priority": 1000}}),
        ("spec.active", "Workload", workload_name, {"spec": {"podSets": None}}),
        ("spec.active", "Workload", workload_name, {"metadata": {"finalizers": None}}),
        ("spec.active", "Workload", "ownerless", {"spec": {"queueName": "other"}}),
        ("cannot patch", "Workload", workload_name, {"part": "status", "status": admission}),
        ("cannot patch", "Job", "running", {"part": "status", "status": {"active": 0}}),
        ("cannot patch", "LocalQueue", "team", {"spec": {"clusterQueue": "other"}}),
    ]
    for words, kind, name, patch in refused:
        with pytest.raises(Forbidden, match=words):
            await user.patch(kind, name, **patch)
    pod = manifest("v1", "Pod", "bare", **template())
    for each in (workload("mine"), pod, command("OpenQueue", "default")):
        with pytest.raises(Forbidden):
            await user.create(each)

    for part in ("exec", "attach"):
        path = PODS.path(kubectl.namespace, "none", part)
        for who, refusal in ((user, NotFound), (admin, Forbidden)):
            with pytest.raises(refusal):
                await who.client.websocket(path, [("stdout", "true")], channels.PROTOCOL)

    forged = workload("forged")
    forged["metadata"]["labels"] = {f"{KUEUE}/job-uid": "1234"}
    with pytest.raises(Forbidden, match="edit the job instead"):
        await maker.create(forged)

    await maker.patch("Workload", "ownerless", spec={"priority": 5})
    await user.create(command("ResumeJob", "any"))
    await user.patch("Job", "waiting", metadata={"labels": {QUEUE: "b"}}, spec={"parallelism": 2})
    await user.patch("Job", "running", metadata={"labels": {"a": "b"}}, spec={"parallelism": 1})
    await admin.patch("Workload", workload_name, spec={"priority": 1000})
    await admin.patch("Job", "running", spec={"parallelism": 2})
    await admin.create(command("OpenQueue", "default"))


async def test_a_user_cannot_declare_a_running_job_ended(muster, kubectl, kubelets, become):
    user, _ = await become(rbac.USER)
    await kubectl.create(*queue(cpu=1))
    await user.create(job("running"))
    await kubelets.running("running")
    workload_name = (await kubectl.workload("running"))["metadata"]["name"]

    await user.patch("Job", "running", metadata={"annotations": {"muster/verdict": "Succeeded"}})
    await kubectl.patch("Workload", workload_name, spec={"active": False})

    await kubelets.gone("running")


async def shows(address, text):
    async with aiohttp.request("GET", address) as reply:
        return text in await reply.text()


async def test_a_user_can_use_every_command(muster, kubectl, kubelets, become, tmp_path):
    _, config = await become(rbac.USER)
    await kubectl.create(*queue(cpu=1))
    shell = Shell(environment(tmp_path), tmp_path, ("--kubeconfig", str(config)))
    dashboard = await shell.start("ui", "--no-open")
    try:
        await shell.ok("run", "--detach", "--name=mine", "--queue=team", "--image=any", "true")
        await kubelets.running("mine")
        await shell.ok("hold", "mine")
        await kubelets.gone("mine")
        asked = [await shell.start(*words) for words in (["why", "mine"], ["jobs"], ["queues"])]
        why, jobs, queues = [(await each.ended()).out for each in asked]
        assert ("hold" in why, "mine" in jobs, "team" in queues) == (True, True, True), asked
        assert "Held" in (await shell.ok("show", "mine")).out
        for words in (("jobs", "--since=1d", "--state=held"), ("usage", "-o", "csv")):
            answer = await shell.ok(*words)
            assert "keeps no history" in answer.err
            assert ("mine" if words[0] == "jobs" else "queue,useful,") in answer.out
        assert ",team,team," in (await shell.ok("queues", "-o", "csv")).out
        assert f"checking only namespace {kubectl.namespace}" in (await shell("check")).err
        await shell.ok("resume", "mine")
        await kubelets.running("mine")
        await dashboard.shows("http://")
        await until(lambda: shows(f"{dashboard.out.strip().rstrip('/')}/api/jobs", "mine"))
        log = ("get", "pods", "--subresource=log", f"--kubeconfig={config}")
        assert (
            await kubectl.run("auth", "can-i", *log) == "yes\n"
        )  # a fake kubelet has no log to read
        await shell.ok("cancel", "mine")
        assert await kubectl.get("PyTorchJob", "mine") is None
    finally:
        await shell.close()


async def test_kubernetes_own_roles_take_in_musters(controller, kubectl, become):
    await kubectl.create(*queue())
    for role in ("admin", "edit"):
        editor, _ = await become(role)
        await editor.create(vcjob(role))
    viewer, _ = await become("view")
    assert len(await viewer.list("vcjob")) == 2
    assert await viewer.list("LocalQueue")
    with pytest.raises(Forbidden):
        await viewer.delete("vcjob", "edit")


async def test_kept_logs_are_read_as_pod_logs_are_and_written_by_no_user(kubectl, become):
    kept = manifest(KeptLog.API_VERSION, KeptLog.KIND, "kept", data="")
    await kubectl.create(kept)
    for role in ("admin", "view", rbac.USER, rbac.ADMIN):
        user, _ = await become(role)
        assert len(await user.list("KeptLog")) == 1
        with pytest.raises(Forbidden):
            await user.create(manifest(KeptLog.API_VERSION, KeptLog.KIND, "forged"))
        with pytest.raises(Forbidden):
            await user.patch("KeptLog", "kept", data="forged")
        with pytest.raises(Forbidden):
            await user.delete("KeptLog", "kept")
    viewer, _ = await become(rbac.VIEWER)
    with pytest.raises(Forbidden):
        await viewer.list("KeptLog")
    await kubectl.delete("KeptLog", "kept")


async def test_the_controllers_token_cannot_take_the_cluster(controller, kubectl, plane):
    stranger = manifest("v1", "Pod", "stranger", **template())
    hook = manifest(
        "admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "muster-service"
    )
    hook["webhooks"] = webhooks.webhooks({"url": "https://127.0.0.1:1/"})[-1:]
    owner = {"apiVersion": "batch.volcano.sh/v1alpha1", "kind": "Job", "name": "j"}
    owner["uid"] = (await kubectl.create(vcjob("j")))["metadata"]["uid"]
    await kubectl.create(hook, stranger, manifest("v1", "ConfigMap", "theirs"), job("plain", None))

    def owned(stored):
        return stored | {"metadata": stored["metadata"] | {"ownerReferences": [owner]}}

    token = manifest("v1", "Secret", "t", type="kubernetes.io/service-account-token")
    token["metadata"]["annotations"] = {"kubernetes.io/service-account.name": "default"}
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "theirs"}
    autoscaler = manifest("autoscaling/v2", "HorizontalPodAutoscaler", "a")
    autoscaler["spec"] = {"scaleTargetRef": target, "maxReplicas": 1}
    secrets = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["secrets"]}
    spying = [hook["webhooks"][0] | {"rules": [secrets | {"operations": ["CREATE"]}]}]
    async with Client(kubeconfig.load([controller.kubeconfig])) as client:
        thief, in_system = (Kubectl(client, n, plane) for n in (kubectl.namespace, "kube-system"))
        await thief.create(owned(manifest("v1", "Pod", "ours", **template())))
        for words, attempt in (
            ("runs nothing in", lambda: in_system.create(owned(stranger))),
            ("runs nothing in", lambda: in_system.create(job("system"))),
            ("belongs to a job", lambda: thief.create(manifest("v1", "Pod", "bare", **template()))),
            ("belongs to a job", lambda: thief.delete("Pod", "stranger")),
            ("belongs to a job", lambda: thief.patch("ConfigMap", "theirs", data={"a": "b"})),
            (
                "no pod's spec",
                lambda: thief.patch("Pod", "ours", spec={"activeDeadlineSeconds": 9}),
            ),
            ("resize only", lambda: thief.create(owned(autoscaler))),
            ("token", lambda: thief.create(owned(token))),
            ("only queued Jobs", lambda: thief.delete("Job", "plain")),
            ("certificates", lambda: thief.patch(hook["kind"], "muster-service", webhooks=spying)),
            ("cannot list", lambda: thief.list("Secret")),
        ):
            with pytest.raises(Forbidden, match=words):
                await attempt()
    await kubectl.delete(hook["kind"], "muster-service")

"""Where Pod Security `restricted` is enforced, `muster run` runs and muster adds nothing amiss."""

import math

import pytest

from muster.api.podspec import security
from muster.cli.submit.security import ENFORCE, UID_RANGE
from muster.install.manifests import release
from muster.install.manifests.values import Values
from muster.integrations.clearml.job import Route, Surroundings, render_job
from muster.integrations.clearml.task import Container, Entry, Task
from muster.integrations.clearml.template import PodTemplate
from muster.kube.errors import Forbidden
from tests.cli.shell import Shell, environment
from tests.controller.test_training_jobs import ROLES
from tests.support import admission, manifests
from tests.support.kubectl import dig
from tests.support.proxy import Proxy
from tests.support.training import training_job
from tests.support.volcano import task, vcjob
from tests.support.waiting import until

COMMAND = ("run", "--detach", "--image", "root", "--cpu", "10m", "--name")
SMALL = manifests.template("10m")


async def admits(kubectl, spec):
    try:
        await kubectl.create(
            manifests.manifest("v1", "Pod", "probe", spec=spec), query={"dryRun": "All"}
        )
    except Forbidden:
        return False
    return True


async def enforce_restricted(kubectl, **annotations):
    metadata = {"labels": {ENFORCE: "restricted"}, "annotations": annotations}
    await kubectl.patch("Namespace", kubectl.namespace, metadata=metadata)

    async def is_enforced():
        return not await admits(kubectl, SMALL["spec"])

    await until(is_enforced)


def shell(kubeconfig, kubectl, folder):
    env = environment(folder) | {"KUBECONFIG": str(kubeconfig)}
    return Shell(env, folder, ("-n", kubectl.namespace))


async def user_of(kubelets, job, count=1):
    pods = await kubelets.running(job, count)
    (user,) = {dig(pod, "spec.securityContext.runAsUser") for pod in pods}
    return user


async def test_a_job_of_every_kind_runs(muster, plane, kubectl, kubelets, tmp_path):
    await enforce_restricted(kubectl)
    jobs = [training_job(kind, kind.lower(), ROLES[kind][0], template=SMALL) for kind in ROLES]
    tasks = [task(name, template=SMALL) for name in ("master", "worker")]
    plugins = {"mpi": [], "env": [], "pytorch": []}
    jobs += [
        vcjob("vcjob", *tasks, local_queue=None, plugins=plugins),
        manifests.job("batch", template=SMALL),
    ]
    await kubectl.create(*manifests.queue(cpu=1))
    user = shell(plane.kubeconfig, kubectl, tmp_path)

    ran = await user.ok("run", "--detach", "-f", user.manifest(*jobs))

    assert "so batch runs as user 1000, with no privileges" in ran.err
    sizes = {kind.lower(): sum(roles.values()) for kind, (roles, _) in ROLES.items()}
    for name, size in (sizes | {"vcjob": 2, "batch": 1}).items():
        assert await user_of(kubelets, name, size) == 1000


async def test_a_command_is_restricted_only_where_it_must_be_whoever_submits_it(
    muster, kubectl, kubelets, become, tmp_path
):
    _, kubeconfig = await become("muster-batch-user")  # who may not create pods
    user = shell(kubeconfig, kubectl, tmp_path)
    labels = {ENFORCE: "baseline", ENFORCE.replace("enforce", "warn"): "restricted"}
    await kubectl.patch("Namespace", kubectl.namespace, metadata={"labels": labels})
    await user.ok(*COMMAND, "warned", "true")
    (pod,) = await kubelets.running("warned")
    assert not (pod["spec"]["securityContext"])
    assert not (dig(pod, "spec.containers.0.securityContext"))

    await enforce_restricted(kubectl, **{UID_RANGE: "1000620000/10000"})
    ran = await user.ok(*COMMAND, "ranged", "true")
    assert (await user_of(kubelets, "ranged"), ran.err.count("submitted")) == (1000620000, 1)

    # With no label in sight, it is as if the level were the cluster's default.
    async with Proxy(kubeconfig, tmp_path) as proxy:
        proxy.refuse(403, "GET", f"/namespaces/{kubectl.namespace}$", times=math.inf)
        ran = await shell(proxy.kubeconfig, kubectl, tmp_path).ok(
            *COMMAND, "blind", "--secret", "A=b", "true"
        )
    assert (await user_of(kubelets, "blind"), ran.out) == (1000, "pytorchjob/blind\n")
    (pod,) = await kubelets.running(
        "blind"
    )  # its Secret is not the one of the job that it replaced
    (variable,) = (each for each in dig(pod, "spec.containers.0.env") if each["name"] == "A")
    secret = await kubectl.get("Secret", dig(variable, "valueFrom.secretKeyRef.name"))
    assert dig(pod, "metadata.ownerReferences.0.uid") == dig(
        secret, "metadata.ownerReferences.1.uid"
    )


async def test_a_user_that_the_site_assigns_is_kept(muster, plane, kubectl, kubelets, tmp_path):
    def assign(pod):
        if dig(pod, "spec.securityContext.runAsUser"):
            return []
        return [{"op": "add", "path": "/spec/securityContext/runAsUser", "value": 4321}]

    await enforce_restricted(kubectl)
    async with admission.mutating(kubectl, tmp_path, "users", "pods", assign):
        await shell(plane.kubeconfig, kubectl, tmp_path).ok(*COMMAND, "given", "true")
        assert await user_of(kubelets, "given") == 4321


@pytest.mark.parametrize("template", [SMALL["spec"], {}])
async def test_clearmls_pods_pass_if_their_template_does(kubectl, template):
    await enforce_restricted(kubectl)
    rootless = {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
    spec = security.restricted(template, None) | {"securityContext": rootless}
    route = Route("q", "ns", "lq", PodTemplate(spec=spec))
    wants_all = Task("id", container=Container(arguments="--privileged --shm-size 1g -u root"))

    job, _ = render_job(wants_all, Entry("id", ""), "q", route, Surroundings({}, "", True, "any"))

    assert await admits(kubectl, dig(job, "spec.template.spec"))


async def test_the_controllers_own_pod_passes(kubectl):
    await enforce_restricted(kubectl)
    parts = release.parts(kubectl.namespace, release.inputs_of(Values(image="muster")))
    (deployment,) = (each for each in parts["controller"] if each["kind"] == "Deployment")
    spec = dig(deployment, "spec.template.spec") | {"serviceAccountName": "default"}
    assert await admits(kubectl, spec)

"""A job of every kind, each as its user would write it for a `restricted` namespace."""

import json

from tests.controller.test_placement import mounting
from tests.managed_cluster.cluster import RESTRICTED
from tests.support import jobsets, manifests, trainer, training, volcano
from tests.support.kubectl import condition, dig
from tests.support.kubelets import is_live
from tests.support.manifests import GPU, QUEUE
from tests.support.waiting import until

CPU = 1  # for each pod, without its sidecar
_PATCHED_POD = "trainingRuntimeSpec.template.spec.replicatedJobs.0.template.spec.template"
PLUGINS = {
    "env": [],
    "svc": [],
    "ssh": ["--ssh-key-file-path=/home/user/.ssh"],
    "mpi": [],
    "pytorch": ["--wait-master-enabled=true"],
    "tensorflow": ["--chief=master"],
    "ray": ["--head=master"],
}


class UserJob:
    """Its pods have the label `app`, and mount the volume of one zone."""

    kind = "Job"

    def __init__(self, name, zone, pods=2, gpus=2):
        self.name, self.zone, self.size, self.gpus = name, zone, pods, gpus

    def template(self, container="main", gpus=1):
        requests = {"cpu": CPU} | ({GPU: gpus} if gpus else {})
        main = manifests.container(requests, container, securityContext=RESTRICTED)
        template = manifests.template(containers=[main], **mounting(self.zone))
        return template | {"metadata": {"labels": {"app": self.name}}}

    def pods(self, kubelets):
        own = (p for p in kubelets.pods.values() if dig(p, "metadata.labels.app") == self.name)
        return sorted(filter(is_live, own), key=lambda pod: pod["metadata"]["name"])

    async def submit(self, kubectl):
        await kubectl.create(self.manifest())

    async def began(self):
        """All its pods have started, for the first time or again."""

    async def finish(self, kubelets):
        for pod in self.pods(kubelets):
            await kubelets.exit(pod)


class BatchJob(UserJob):
    def __init__(self, name, zone, **spec):
        super().__init__(name, zone)
        self._spec = spec

    def manifest(self):
        """It is not suspended, which is left to muster's webhook."""
        spec = {"template": self.template(), "suspend": False} | self._spec
        return manifests.job(self.name, pods=self.size, **spec)

    async def retries_at_success(self, kubectl):
        job = await kubectl.until("Job", self.name, lambda job: condition(job, "Complete"))
        return job["status"].get("failed", 0)


class VolcanoJob(UserJob):
    kind = "vcjob"

    def manifest(self):
        tasks = (volcano.task(name, template=self.template()) for name in ("master", "worker"))
        policies = [volcano.on("PodEvicted", "RestartJob")]
        return volcano.vcjob(self.name, *tasks, plugins=PLUGINS, policies=policies)

    async def retries_at_success(self, kubectl):
        return (await volcano.reaches(kubectl, self.name, "Completed")).get("retryCount", 0)


class TrainingJob(UserJob):
    def __init__(self, kind, zone, **roles):
        super().__init__(kind.lower(), zone, pods=sum(roles.values()))
        self.kind, self._roles = kind, roles

    def manifest(self):
        run, labels = {"backoffLimit": 0}, {QUEUE: "team"}
        made = training.training_job(self.kind, self.name, self._roles, run=run, labels=labels)
        field, container = training.KINDS[self.kind]
        for role, each in made["spec"][field].items():
            each["template"] = self.template(container, gpus=int(role != "Launcher"))
        return made

    async def finish(self, kubelets):
        """An MPIJob's workers never end by themselves."""
        pods = self.pods(kubelets)
        for pod in pods[:1] if self.kind == "MPIJob" else reversed(pods):
            await kubelets.exit(pod)

    async def retries_at_success(self, kubectl):
        return training.costs(await training.reaches(kubectl, "Succeeded", self.name, self.kind))[0]


class V1MpiJob(TrainingJob):
    def __init__(self, name, zone):
        super().__init__("MPIJob", zone, Launcher=1, Worker=1)
        self.name, self.gpus = name, 1

    def manifest(self):
        return super().manifest() | {"apiVersion": "kubeflow.org/v1"}


class JobSet(UserJob):
    kind = "JobSet"

    def manifest(self):
        work = jobsets.replicated(pods=self.size, template=self.template())
        return jobsets.jobset(self.name, work, queue="team")

    async def retries_at_success(self, kubectl):
        return training.costs((await jobsets.ends(kubectl, self.name, "Completed"))["status"])[0]


class TrainJob(UserJob):
    """On a built-in runtime, to which a patch adds what the namespace asks for."""

    kind = "TrainJob"

    def manifest(self):
        template = self.template("node")
        (main,) = template["spec"]["containers"]
        pod = {"containers": [{"name": "node", "securityContext": RESTRICTED}]}
        patch = trainer.patch(pod | mounting(self.zone))
        dig(patch, _PATCHED_POD)["metadata"] = template["metadata"]
        own = {"numNodes": self.size, "resourcesPerNode": main["resources"]}
        spec = {"runtimePatches": [patch]}
        return trainer.train_job(self.name, "torch-distributed", queue="team", spec=spec, **own)

    async def retries_at_success(self, kubectl):
        job = await kubectl.until("TrainJob", self.name, lambda job: condition(job, "Complete"))
        return training.costs(job["status"])[0]


class ClearmlTask(UserJob):
    """Each time that it starts, it is another batch Job."""

    def __init__(self, name, zone, clearml):
        super().__init__(name, zone, pods=1, gpus=1)
        self._clearml = clearml

    async def flags(self, namespace, folder):
        """Creates its ClearML queue, and returns what makes the controller serve that."""
        self._queue = await self._clearml.queue(namespace)
        (path := folder / "pod.json").write_text(json.dumps(self.template()))
        return [f"--clearml-queue={namespace}={namespace}/team", f"--clearml-template={path}"]

    async def submit(self, kubectl):
        self._task = await self._clearml.enqueue(self._queue)

    async def began(self):
        assert await self._clearml.begin(self._task)

    async def finish(self, kubelets):
        await self._clearml.call("tasks.completed", task=self._task)
        await super().finish(kubelets)

    async def retries_at_success(self, kubectl):
        """A task has no retries. A failure that was put down to it would have been its end."""

        async def verdicts():
            jobs = await kubectl.list("Job", f"app={self.name}")
            return "Succeeded" in (dig(job, "metadata.annotations.muster/verdict") for job in jobs)

        await until(verdicts, "the task's Job to succeed")
        return int((await self._clearml.task(self._task))["status"] != "completed")


def from_manifests():
    return [
        BatchJob("plain", "a"),
        BatchJob("indexed", "b", completionMode="Indexed"),
        VolcanoJob("volcano", "a"),
        TrainingJob("PyTorchJob", "b", Master=1, Worker=1),
        TrainingJob("TFJob", "a", Chief=1, Worker=1),
        TrainingJob("XGBoostJob", "b", Master=1, Worker=1),
        TrainingJob("JAXJob", "a", Worker=2),
        TrainingJob("PaddleJob", "b", Worker=2),
        TrainingJob("MPIJob", "a", Launcher=1, Worker=2),
        V1MpiJob("mpi-v1", "b"),
        JobSet("jobset", "a"),
        TrainJob("trainjob", "b"),
    ]

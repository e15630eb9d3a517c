"""Stand-ins that create what Spark's and KubeRay's sources do for Volcano, and a plugin's CRD."""

from tests.support import incumbents
from tests.support.incumbents import owned
from tests.support.manifests import manifest, template

VOLCANO = "scheduling.volcano.sh/v1beta1"
COSCHEDULING = "scheduling.x-k8s.io/v1alpha1"
GROUP_NAME = "scheduling.k8s.io/group-name"


def pod_group(name, version=VOLCANO, **spec):
    return manifest(version, "PodGroup", name, spec=spec)


def volcano_pod(name, group=None, *, job=None, task=None, annotations=None, cpu=1, **spec):
    """The fake kubelets know it by `job`, or else by its group."""
    marks = {GROUP_NAME: group, "volcano.sh/task-spec": task, **(annotations or {})}
    return manifest(
        "v1",
        "Pod",
        name,
        labels={"job-name": job or group or name},
        annotations={key: value for key, value in marks.items() if value},
        spec=template(cpu, schedulerName="volcano", **spec)["spec"],
    )


def coscheduling_crd():
    definition = incumbents.definition("podgroups", "scheduling.x-k8s.io", "PodGroup", "v1alpha1")
    definition["metadata"]["annotations"] = {"api-approved.kubernetes.io": "unapproved"}
    return definition


class Spark:
    """`spark-submit` makes the PodGroup, then the driver, and then gives the one to the other."""

    def __init__(self, kubectl, name):
        self.group, self.executors = f"{name}-podgroup", f"{name}-exec"
        self._kubectl, self._name, self._driver, self._made = kubectl, name, None, 0

    async def submit(self, **spec):
        await self._kubectl.create(pod_group(self.group, **spec))
        driver = volcano_pod(f"{self._name}-driver", self.group, job=self._name)
        self._driver = await self._kubectl.create(driver)
        owners = owned(pod_group(self.group), self._driver)["metadata"]["ownerReferences"]
        await self._kubectl.patch("PodGroup", self.group, metadata={"ownerReferences": owners})
        return self

    async def request_executors(self, count):
        """As the driver does once it runs. They have another shape than it."""
        for _ in range(count):
            self._made += 1
            pod = volcano_pod(
                f"{self.executors}-{self._made}", self.group, job=self.executors, cpu=2
            )
            await self._kubectl.create(owned(pod, self._driver))


class KubeRay:
    """With no autoscaling, it keeps `minMember` and `minResources` at the cluster's whole size."""

    def __init__(self, kubectl, name, queue):
        self.group = f"ray-{name}-pg"
        self._kubectl, self._name, self._queue, self._workers = kubectl, name, queue, 0

    async def create(self, workers):
        group = pod_group(self.group, queue=self._queue, **self._size(workers))
        await self._kubectl.create(group | {"status": {"phase": "Pending"}})
        await self._kubectl.create(self._pod("head", "headgroup"))
        await self._set_workers(workers)
        return self

    async def scale(self, workers):
        await self._kubectl.patch("PodGroup", self.group, spec=self._size(workers))
        await self._set_workers(workers)

    async def _set_workers(self, count):
        for index in range(self._workers, count):
            await self._kubectl.create(self._pod(f"worker-{index}", "workers"))
        for index in range(count, self._workers):
            await self._kubectl.delete("Pod", f"{self._name}-worker-{index}")
        self._workers = count

    def _size(self, workers):
        return {"minMember": 1 + workers, "minResources": {"cpu": 1 + workers}}

    def _pod(self, suffix, task):
        return volcano_pod(f"{self._name}-{suffix}", self.group, job=self._name, task=task)

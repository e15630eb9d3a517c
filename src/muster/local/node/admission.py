"""The kubelet's admission: whether a node can run a pod, and which of its fields are ignored."""

from collections.abc import Iterator, Sequence

from muster.kube.resource import Json
from muster.local.node import sandbox
from muster.local.node.pod import GPU, Container, Pod, PodRejected, VolumeMount

CLAIM = "persistentVolumeClaim"
VOLUMES = ("configMap", "secret", "emptyDir", "hostPath", "downwardAPI", "projected", CLAIM)
PROJECTIONS = ("configMap", "secret", "downwardAPI", "serviceAccountToken")
SERVICE_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"


def kind_of(volume: Json) -> str:
    return next((key for key in volume if key != "name"), "emptyDir")


def check(pod: Pod, *, sandboxed: bool) -> None:
    """Raises `PodRejected` if the local cluster cannot run the pod."""
    for volume in pod.spec.volumes:
        sources = volume.get("projected", {}).get("sources") or ()
        unsupported = [kind for source in sources for kind in source if kind not in PROJECTIONS]
        if unsupported or kind_of(volume) not in VOLUMES:
            kind = unsupported[0] if unsupported else kind_of(volume)
            raise PodRejected(
                "UnsupportedVolume",
                f"volume {volume['name']!r} is a {kind}, "
                f"which the local cluster cannot mount. Use one of: {', '.join(VOLUMES)}.",
            )
    for container in pod.all_containers:
        if not container.command:
            raise PodRejected(
                "NoCommand",
                f"container {container.name!r} has no command, and the local cluster pulls no "
                f"images, so the entrypoint of {container.image} is unknown. Set `command` to a "
                "program on this machine.",
            )
        if not sandboxed and (needed := mounts_of(pod, container, sandboxed=False)):
            raise PodRejected(
                "NoUserNamespaces",
                f"container {container.name!r} mounts {needed[0].mount_path}, but this machine "
                f"allows neither user namespaces nor tracing. {sandbox.REMEDY}",
            )


def mounts_of(pod: Pod, container: Container, *, sandboxed: bool) -> list[VolumeMount]:
    """The container's mounts, except those that it can do without."""
    empty = {volume["name"] for volume in pod.spec.volumes if kind_of(volume) == "emptyDir"}

    def dispensable(mount: VolumeMount) -> bool:
        if mount.mount_path.rstrip("/") == "/dev/shm":
            return mount.name in empty  # the machine's own /dev/shm does the same job
        return not sandboxed and mount.mount_path == SERVICE_ACCOUNT  # added to every pod unasked

    return [mount for mount in container.volume_mounts if not dispensable(mount)]


def assign_gpus(pod: Pod, devices: Sequence[str], taken: set[str]) -> dict[str, list[str]]:
    """Each container's GPUs. An init container borrows those of the containers that follow it."""
    free = [device for device in devices if device not in taken]
    assigned, held, needed = {}, 0, 0
    for container in pod.all_containers:
        assigned[container.name] = free[held : held + container.gpus]
        needed = max(needed, held + container.gpus)
        if container.is_sidecar or container in pod.spec.containers:
            held += container.gpus
    if needed > len(free):
        raise PodRejected(
            f"OutOf{GPU}",
            f"Pod was rejected: Node didn't have enough resource: {GPU}, requested: {needed}, "
            f"used: {len(devices) - len(free)}, capacity: {len(devices)}",
        )
    return assigned


def ignored_fields(pod: Pod) -> Iterator[str]:
    if pod.spec.security_context:
        yield "securityContext"
    if pod.spec.readiness_gates:
        yield "readinessGates"
    for container in pod.all_containers:
        fields = {
            "lifecycle": container.lifecycle,
            "livenessProbe": container.liveness_probe,
            "readinessProbe": container.readiness_probe,
            "startupProbe": container.startup_probe,
            "securityContext": container.security_context,
        }
        yield from (f"{name} of {container.name}" for name, value in fields.items() if value)

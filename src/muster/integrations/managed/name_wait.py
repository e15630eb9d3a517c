"""An init container that keeps a pod's program from starting until a peer's name resolves.

It borrows the main container's image, security context and resources. So nothing more is pulled,
what admits the main container admits this one, and the pod's requests stay what they were.
"""

from muster.api.k8s.meta import Json
from muster.api.k8s.pod import Pod
from muster.api.podspec.builder import PodSpecBuilder

CONTAINER = "muster-wait"
LONGEST_WAIT = 600  # seconds
_BORROWED_RESOURCES = ("cpu", "memory", "ephemeral-storage")

# Its arguments are the name and the seconds to wait. It never fails, because the program may have
# another way to find its peer. Outside a cluster there is no name server to wait for.
_SCRIPT = """\
[ -n "$KUBERNETES_SERVICE_HOST" ] || exit 0
if command -v getent >/dev/null; then look_up="getent hosts"
elif command -v nslookup >/dev/null; then look_up=nslookup
else exit 0
fi
left=$2
until $look_up "$1" >/dev/null 2>&1; do
    if [ "$left" -le 0 ]; then echo "$1 does not resolve; starting without it"; exit 0; fi
    [ "$left" = "$2" ] && echo "waiting for $1 to resolve"
    sleep 1 || exit 0
    left=$((left - 1))
done
"""


def add(builder: PodSpecBuilder, main: str, name: str) -> None:
    """Make the pod wait for `name`, after its own init containers."""
    if not _asks_cluster_dns(builder.spec):
        return
    own = next(each for each in builder.spec["containers"] if each.get("name") == main)
    container = {
        "name": CONTAINER,
        "command": ["/bin/sh", "-c", _SCRIPT, CONTAINER, name, str(LONGEST_WAIT)],
        **{field: own[field] for field in ("image", "imagePullPolicy") if field in own},
        **admitted_like(own),
    }
    builder.add("initContainers", container)


def admitted_like(main: Json) -> Json:
    """The fields with which an init container passes the policies and quotas that `main` does."""
    context = {"securityContext": main["securityContext"]} if "securityContext" in main else {}
    return {"resources": _without_devices(main.get("resources")), **context}


def cannot_start(pod: Pod) -> bool:
    """Whether the runtime could not start the container, as in an image that has no shell."""
    ours = (each for each in pod.status.init_container_statuses if each.name == CONTAINER)
    ends = (each.state.terminated or each.last_state.terminated for each in ours)
    return any(end and end.reason in ("StartError", "ContainerCannotRun") for end in ends)


def _asks_cluster_dns(spec: Json) -> bool:
    policy = spec.get("dnsPolicy") or "ClusterFirst"
    return policy != "Default" and not (policy == "ClusterFirst" and spec.get("hostNetwork"))


def _without_devices(resources: object) -> Json:
    """Devices are set to zero, since a LimitRange would fill in those that are left out."""
    if not isinstance(resources, dict):
        return {}
    return {
        kind: {name: amount if name in _BORROWED_RESOURCES else 0 for name, amount in given.items()}
        for kind in ("requests", "limits")
        if isinstance(given := resources.get(kind), dict)
    }

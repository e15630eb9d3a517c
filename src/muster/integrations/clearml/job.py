"""The batch Job that runs a task, each time the task is enqueued.

Its first container is the template's, with the task's image and with ClearML's agent as its
command. The task's variables override the template's, and muster's override both.
"""

import hashlib
import re
from importlib.resources import files

from msgspec import Struct

from muster import keys
from muster.api.errors import BadField
from muster.api.k8s.meta import Json
from muster.api.kueue import constants as kueue
from muster.api.podspec.inject import for_kube_scheduler
from muster.api.podspec.security import UNPRIVILEGED
from muster.integrations.batch import job as batch
from muster.integrations.clearml.docker import DockerOptions, read_arguments
from muster.integrations.clearml.task import Entry, Task
from muster.integrations.clearml.template import PodTemplate

# The bridge acts on these annotations, so an admission policy lets nobody else write them.
PROTECTED_ANNOTATIONS = (
    keys.CLEARML_QUEUE_ID,
    keys.CLEARML_QUEUE,
    keys.CLEARML_ADDED,
    keys.CLEARML_DISRUPTIONS,
    keys.CLEARML_CLOSED_AT,
    keys.CLEARML_DISRUPTED,
    keys.CLEARML_SECRET,
    keys.ONCE,
    keys.VERDICT,
    keys.VERDICT_TEXT,
)

SECRET = "muster-clearml-agent"  # the Secret that muster maintains for tasks
KEYS_SECRET = "muster-clearml"  # used by a Job that names no Secret; has muster's own keys
SECRETS = (SECRET, KEYS_SECRET)
TOKEN = "CLEARML_AUTH_TOKEN"
_KEYS = ("CLEARML_API_ACCESS_KEY", "CLEARML_API_SECRET_KEY")
_FILES = _CONFIG, _AUTHORITIES, _SCRIPT = "clearml.conf", "ca.pem", "setup.sh"
_START = files(__package__).joinpath("start.sh").read_text()
_CONFIG_FOLDER = "/etc/muster-clearml"


class Route(Struct, frozen=True):
    """Where the tasks of one ClearML queue run."""

    queue: str
    namespace: str
    local_queue: str
    template: PodTemplate
    is_services: bool = False


class AgentConfig(Struct, frozen=True):
    """The `clearml.conf` of tasks' pods, and the settings in it that the glue itself acts on."""

    text: str = ""
    script: str = ""  # `agent.extra_docker_shell_script`
    image: str = ""  # `agent.default_docker.image`
    arguments: str = ""  # `agent.default_docker.arguments`
    force_pull: bool = False  # `agent.docker_force_pull`


class Surroundings(Struct, frozen=True):
    """The settings that the pods of all tasks share."""

    variables: dict[str, str]  # the server's URLs, and nothing secret
    existing_secret: str  # has an admin's keys for tasks; if empty, they get muster's token
    mounts_config: bool
    default_image: str
    default_arguments: str = ""  # of a task that has neither an image nor arguments
    force_pull: bool = False


def agent_files(agent: AgentConfig, authorities: str) -> dict[str, str]:
    """The files that pods find in `_CONFIG_FOLDER`.

    An agent reads a CA's path only from its config.
    """
    config = agent.text
    if authorities:
        config += f'\napi.verify_certificate: "{_CONFIG_FOLDER}/{_AUTHORITIES}"\n'
    return {_CONFIG: config, _AUTHORITIES: authorities, _SCRIPT: agent.script} if config else {}


def secret_of(job: batch.Job) -> str:
    return job.metadata.annotations.get(keys.CLEARML_SECRET, KEYS_SECRET)


def job_name(entry: Entry, disruptions: int) -> str:
    digest = hashlib.sha256(f"{entry.task}/{entry.added}/{disruptions}".encode()).hexdigest()
    return f"clearml-{_slug(entry.task.lower(), 32)}-{digest[:8]}"


def render_job(
    task: Task,
    entry: Entry,
    queue_id: str,
    route: Route,
    settings: Surroundings,
    disruptions: int = 0,
    more_labels: dict[str, str] | None = None,
) -> tuple[Json, list[str]]:
    """The Job for a task, and the docker arguments that have no effect. May raise `BadField`."""
    if task.flaw:
        raise BadField(task.flaw)
    template = route.template
    image, _, inline = (task.container.image or "").strip().partition(" ")
    arguments = task.container.arguments or ("" if image else settings.default_arguments)
    options = read_arguments(f"{inline} {arguments}" if inline else arguments)
    labels = _labels(task, queue_id, route) | (more_labels or {})
    annotations = {
        keys.CLEARML_TASK_NAME: task.name[:253],
        keys.CLEARML_QUEUE_ID: queue_id,
        keys.CLEARML_QUEUE: route.queue,
        keys.CLEARML_ADDED: entry.added,
        keys.CLEARML_DISRUPTIONS: str(disruptions),
        keys.CLEARML_SECRET: SECRET,
        keys.ONCE: batch.UNSPENT,
        keys.VERDICT: batch.AWAITED,
    }
    job = {
        "apiVersion": batch.Job.API_VERSION,
        "kind": batch.Job.KIND,
        "metadata": {
            "name": job_name(entry, disruptions),
            "labels": labels | {kueue.QUEUE: route.local_queue},
            "annotations": annotations,
            "finalizers": [keys.CLEARML_FINALIZER],
        },
        "spec": {
            "suspend": True,
            "backoffLimit": 0,
            "podReplacementPolicy": "Failed",
            "activeDeadlineSeconds": template.time_limit,
            "template": {
                "metadata": {"labels": labels, "annotations": template.annotations},
                "spec": _pod_spec(task, image, options, template.spec, settings),
            },
        },
    }
    return job, options.ignored


def _labels(task: Task, queue_id: str, route: Route) -> dict[str, str]:
    """Muster's, and the glue's, by which sites select pods for policies and for billing."""
    origin = {
        "clearml-agent-queue": queue_id,
        "clearml-agent-queue-name": route.queue,
        "clearml-parent-task-id": task.parent or "",
    }
    return {
        "CLEARML": "agent-muster",
        **route.template.labels,
        **{name: slug for name, text in origin.items() if (slug := _slug(text.lower(), 63))},
        keys.CLEARML_TASK: _slug(task.id, 63),
    }


def _pod_spec(
    task: Task, image: str, options: DockerOptions, spec: Json, settings: Surroundings
) -> Json:
    first, *others = spec.get("containers") or [_default_container(spec)]
    if settings.force_pull:
        first, *others = ({"imagePullPolicy": "Always"} | each for each in (first, *others))
    volumes, mounts = list[Json](), list[Json]()
    if options.shm_bytes:
        volumes.append(
            {"name": "muster-shm", "emptyDir": {"medium": "Memory", "sizeLimit": options.shm_bytes}}
        )
        mounts.append({"name": "muster-shm", "mountPath": "/dev/shm"})
    if settings.mounts_config:
        items = [{"key": name, "path": name} for name in _FILES]
        secret = {"secretName": SECRET, "items": items}
        volumes.append({"name": "muster-clearml", "secret": secret})
        mounts.append({"name": "muster-clearml", "mountPath": _CONFIG_FOLDER, "readOnly": True})
    agent = ["execute", "--full-monitoring", "--require-queue", "--id", task.id]
    container = first | {
        "name": first.get("name") or "clearml",
        "image": image or first.get("image") or settings.default_image,
        "command": ["/bin/bash", "-c", _literal(_START), "clearml-agent"],
        "args": [_literal(word) for word in agent],
        "env": _overlaid(first.get("env"), _variables(task, options, settings), "name"),
        "volumeMounts": _overlaid(first.get("volumeMounts"), mounts, "mountPath"),
        "workingDir": options.folder or first.get("workingDir"),
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }
    # As sidecars they end with the task, and so cannot keep its pod alive.
    sidecars = [other | {"restartPolicy": "Always"} for other in others]
    kept = for_kube_scheduler(spec)
    return kept | {
        "restartPolicy": "Never",
        "containers": [container],
        "initContainers": [*spec.get("initContainers", ()), *sidecars],
        "volumes": _overlaid(spec.get("volumes"), volumes, "name"),
    }


def _default_container(spec: Json) -> Json:
    """If the pod is not to run as root, then it is likely held to Pod Security's `restricted`."""
    context = spec.get("securityContext")
    is_rootless = isinstance(context, dict) and context.get("runAsNonRoot")
    return {"securityContext": UNPRIVILEGED} if is_rootless else {}


def _variables(task: Task, options: DockerOptions, settings: Surroundings) -> list[Json]:
    setup = task.container.setup_shell_script or ""
    secret = settings.existing_secret or SECRET
    names = _KEYS if settings.existing_secret else (TOKEN,)
    values = options.env | settings.variables
    values |= {"CLEARML_WORKER_ID": f"muster:{task.id}", "MUSTER_SETUP_SCRIPT": setup}
    if settings.mounts_config:
        values["CLEARML_CONFIG_FILE"] = f"{_CONFIG_FOLDER}/{_CONFIG}"
        values["MUSTER_ADMINS_SCRIPT"] = f"{_CONFIG_FOLDER}/{_SCRIPT}"
    return [
        *({"name": name, "value": _literal(value)} for name, value in values.items()),
        *(
            {"name": key, "valueFrom": {"secretKeyRef": {"name": secret, "key": key}}}
            for key in names
        ),
    ]


def _overlaid(own: list[Json] | None, ours: list[Json], key: str) -> list[Json]:
    replaced = {each[key] for each in ours}
    return [each for each in own or () if each.get(key) not in replaced] + ours


def _literal(text: str) -> str:
    """Escape `$(NAME)`, which Kubernetes would replace by a variable's value, even a secret's."""
    return text.replace("$", "$$")


def _slug(text: str, longest: int) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "-", text)[:longest].strip("-")

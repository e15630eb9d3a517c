"""The bridge's part of the configuration file, and its flags."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from muster.api.documents import read_documents
from muster.api.errors import BadField
from muster.api.k8s.duration import parse_duration
from muster.api.k8s.meta import Model
from muster.api.kueue import constants as kueue
from muster.api.schema.ignored_fields import warning
from muster.integrations.clearml.controllers.connection import read_agent_config
from muster.integrations.clearml.controllers.decide import Deadlines
from muster.integrations.clearml.job import Route
from muster.integrations.clearml.template import PodTemplate, read_template

log = logging.getLogger(__name__)

_NAME = r"[a-z0-9]([-a-z0-9.]{0,61}[a-z0-9])?"


class QueueSettings(Model):
    name: str
    namespace: str = ""
    local_queue: str = ""
    template: str = ""


class ClearmlSettings(Model):
    queues: tuple[QueueSettings, ...] = ()
    template: str = ""
    default_image: str = "python:3.12"
    existing_secret: str = ""
    agent_config: str = ""
    poll_interval: str = "2s"
    abort_timeout: str = "1m"
    image_timeout: str = "30s"
    keep_jobs_for: str = "1h"

    def keep_for(self) -> float:
        return parse_duration(self.keep_jobs_for, "clearml.keepJobsFor")


class Plan(Struct, frozen=True):
    """The settings, checked."""

    routes: tuple[Route, ...]
    deadlines: Deadlines
    interval: float
    default_image: str
    existing_secret: str
    agent_config: str  # the file's text


def queue_from_flag(text: str) -> QueueSettings:
    """`NAME[=NAMESPACE/LOCALQUEUE]`"""
    name, equals, place = text.rpartition("=")
    if not equals:
        return QueueSettings(text)
    namespace, slash, local_queue = place.partition("/")
    if not slash:
        raise BadField(f"--clearml-queue is {text!r}; write NAME or NAME=NAMESPACE/LOCALQUEUE")
    return QueueSettings(name, namespace, local_queue)


def plan(
    settings: ClearmlSettings,
    folder: Path,
    flags: Sequence[str],
    template: Path | None,
    most_disruptions: int,
) -> Plan | None:
    """None if no queue is named. Paths in the file are relative to `folder`; flags go before it."""
    settings.keep_for()  # which counts with no queue too
    from_flags = [queue_from_flag(text) for text in flags]
    queues = [q for q in settings.queues if q.name not in {f.name for f in from_flags}] + from_flags
    if not queues:
        if template:
            raise BadField("--clearml-template needs a --clearml-queue; name one")
        return None
    if twice := [name for name, count in Counter(q.name for q in queues).items() if count > 1]:
        raise BadField(f"the ClearML queue {twice[0]!r} is named twice; keep one")
    general = template or (folder / settings.template if settings.template else None)
    interval = parse_duration(settings.poll_interval, "clearml.pollInterval")
    return Plan(
        tuple(_route(q, folder / q.template if q.template else general) for q in queues),
        Deadlines(
            parse_duration(settings.abort_timeout, "clearml.abortTimeout"),
            parse_duration(settings.image_timeout, "clearml.imageTimeout"),
            disruptions=most_disruptions,
        ),
        max(interval, 0.05),
        settings.default_image,
        settings.existing_secret,
        read_agent_config(folder / settings.agent_config) if settings.agent_config else "",
    )


def _route(queue: QueueSettings, path: Path | None) -> Route:
    template = _load(path) if path else PodTemplate()
    namespace = queue.namespace or template.namespace or "default"
    local_queue = queue.local_queue or template.labels.get(kueue.QUEUE) or kueue.DEFAULT_QUEUE
    if not queue.name.strip():
        raise BadField("a ClearML queue's name is empty; give it one")
    for what, name in (("namespace", namespace), ("LocalQueue", local_queue)):
        if not re.fullmatch(_NAME, name):
            raise BadField(
                f"ClearML queue {queue.name!r}: the {what} is {name!r}; write lower-case letters,"
                " digits and hyphens"
            )
    return Route(queue.name, namespace, local_queue, template)


def _load(path: Path) -> PodTemplate:
    try:
        documents = read_documents(path.read_bytes(), str(path))
    except OSError as error:
        raise BadField(f"cannot read the ClearML template {path}: {error.strerror}") from None
    if len(documents) != 1:
        raise BadField(f"{path} has {len(documents)} documents; a template is one Pod or Job")
    template = read_template(documents[0].body, str(path))
    if template.ignored:
        log.warning("%s: %s", path, warning(template.ignored))
    return template

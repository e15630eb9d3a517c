"""The bridge's part of the configuration file, and its flags."""

import re
from collections import Counter
from collections.abc import Sequence

from msgspec import Struct, field

from muster.api.errors import BadField
from muster.api.k8s.duration import parse_duration
from muster.api.k8s.meta import Model
from muster.api.kueue import constants as kueue
from muster.integrations.clearml import services
from muster.integrations.clearml.job import AgentConfig, Route
from muster.integrations.clearml.next_action import Timeouts
from muster.integrations.clearml.sessions import SessionSettings
from muster.integrations.clearml.template import PodTemplate

DEFAULT_IMAGE = "python:3.12"
_NAME = r"[a-z0-9]([-a-z0-9.]{0,61}[a-z0-9])?"


class QueueSettings(Model):
    name: str
    namespace: str = ""
    local_queue: str = ""
    template: str = ""
    services: bool | None = None  # if None, whether it has ClearML's name for a services queue

    def route(self, template: PodTemplate) -> Route:
        """Where this queue's tasks run. The template supplies what the settings leave out."""
        namespace = self.namespace or template.namespace or "default"
        local_queue = self.local_queue or template.labels.get(kueue.QUEUE) or kueue.DEFAULT_QUEUE
        if not self.name.strip():
            raise BadField("a ClearML queue's name is empty; give it one")
        for what, name in (("namespace", namespace), ("LocalQueue", local_queue)):
            if not re.fullmatch(_NAME, name):
                raise BadField(
                    f"ClearML queue {self.name!r}: the {what} is {name!r}; write lower-case"
                    " letters, digits and hyphens"
                )
        is_services = self.name == services.NAME if self.services is None else self.services
        if is_services and not self.template:
            template = services.without_resources(template)
        return Route(self.name, namespace, local_queue, template, is_services)


class ClearmlSettings(Model):
    queues: tuple[QueueSettings, ...] = ()
    template: str = ""
    default_image: str = ""  # if empty, that of `agent_config`, or else `DEFAULT_IMAGE`
    existing_secret: str = ""
    agent_config: str = ""
    poll_interval: str = "2s"
    abort_timeout: str = "1m"
    image_timeout: str = "30s"
    keep_jobs_for: str = "1h"
    sessions: SessionSettings = field(default_factory=SessionSettings)

    def keep_for(self) -> float:
        return parse_duration(self.keep_jobs_for, "clearml.keepJobsFor")

    def timeouts(self, max_disruptions: int) -> Timeouts:
        return Timeouts(
            parse_duration(self.abort_timeout, "clearml.abortTimeout"),
            parse_duration(self.image_timeout, "clearml.imageTimeout"),
            disruptions=max_disruptions,
        )

    def queues_with(self, flags: Sequence[str]) -> list[QueueSettings]:
        """A `--clearml-queue` flag adds a queue, or replaces the file's queue of the same name."""
        from_flags = [queue_from_flag(text) for text in flags]
        replaced = {queue.name for queue in from_flags}
        queues = [queue for queue in self.queues if queue.name not in replaced] + from_flags
        for name, count in Counter(queue.name for queue in queues).items():
            if count > 1:
                raise BadField(f"the ClearML queue {name!r} is named twice; keep one")
        return queues


class BridgeConfig(Struct, frozen=True):
    """The settings once they are checked, with the contents of the files that they name."""

    routes: tuple[Route, ...]
    timeouts: Timeouts
    interval: float
    default_image: str
    existing_secret: str
    agent_config: AgentConfig
    sessions: SessionSettings


def queue_from_flag(text: str) -> QueueSettings:
    """`NAME[=NAMESPACE/LOCALQUEUE]`"""
    name, equals, place = text.rpartition("=")
    if not equals:
        return QueueSettings(text)
    namespace, slash, local_queue = place.partition("/")
    if not slash:
        raise BadField(f"--clearml-queue is {text!r}; write NAME or NAME=NAMESPACE/LOCALQUEUE")
    return QueueSettings(name, namespace, local_queue)

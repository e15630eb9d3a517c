"""Loading the bridge's configuration: its settings, its flags, and the files that they name."""

import logging
from collections.abc import Sequence
from pathlib import Path

from muster.api.documents import read_documents
from muster.api.errors import BadField
from muster.api.k8s.duration import parse_duration
from muster.api.schema.ignored_fields import warning
from muster.integrations.clearml.controllers.connection import read_agent_config
from muster.integrations.clearml.job import AgentConfig, Route
from muster.integrations.clearml.settings import (
    DEFAULT_IMAGE,
    BridgeConfig,
    ClearmlSettings,
    QueueSettings,
)
from muster.integrations.clearml.template import PodTemplate, read_template

log = logging.getLogger(__name__)

SHORTEST_INTERVAL = 0.05


def load(
    settings: ClearmlSettings,
    folder: Path,
    queue_flags: Sequence[str],
    template_flag: Path | None,
    max_disruptions: int,
) -> BridgeConfig | None:
    """None if no queue is named. Flags override the settings, whose paths are under `folder`."""
    settings.keep_for()  # checked here, since old Jobs are cleaned up even with no queue
    settings.sessions.check()
    queues = settings.queues_with(queue_flags)
    if not queues:
        if template_flag:
            raise BadField("--clearml-template needs a --clearml-queue; name one")
        return None
    default_template = template_flag or (folder / settings.template if settings.template else None)

    def route(queue: QueueSettings) -> Route:
        path = folder / queue.template if queue.template else default_template
        return queue.route(_load_template(path) if path else PodTemplate())

    interval = parse_duration(settings.poll_interval, "clearml.pollInterval")
    named = settings.agent_config
    agent = read_agent_config(folder / named) if named else AgentConfig()
    return BridgeConfig(
        tuple(map(route, queues)),
        settings.timeouts(max_disruptions),
        max(interval, SHORTEST_INTERVAL),
        settings.default_image or agent.image or DEFAULT_IMAGE,
        settings.existing_secret,
        agent,
        settings.sessions,
    )


def _load_template(path: Path) -> PodTemplate:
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

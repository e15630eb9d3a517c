"""Building the bridge and its cleanup, and running them for as long as a leader session lasts."""

import asyncio
import logging
from typing import NoReturn

from muster.integrations.clearml.controllers.bridge import Bridge
from muster.integrations.clearml.controllers.cleanup import Cleanup
from muster.integrations.clearml.controllers.client import ClearmlClient
from muster.integrations.clearml.controllers.cluster import ClusterClient
from muster.integrations.clearml.controllers.connection import Connection
from muster.integrations.clearml.controllers.credentials import Credentials
from muster.integrations.clearml.controllers.gateway import Gateway
from muster.integrations.clearml.controllers.job_creator import JobCreator
from muster.integrations.clearml.job import SECRET, Surroundings, agent_files
from muster.integrations.clearml.settings import BridgeConfig, ClearmlSettings

log = logging.getLogger(__name__)

CLEAN_UP_EVERY = 0.5


def build_bridge(
    config: BridgeConfig, connection: Connection, cluster: ClusterClient, client: ClearmlClient
) -> Bridge:
    agent = config.agent_config
    files = agent_files(agent, connection.authorities)
    surroundings = Surroundings(
        connection.public,
        config.existing_secret,
        bool(files),
        config.default_image,
        agent.arguments,
        agent.force_pull,
    )
    credentials = Credentials(client, files, lends_token=not config.existing_secret)
    gateway = Gateway(config.sessions, cluster, client)
    creators = [
        JobCreator(route, config.routes, surroundings, credentials, gateway, cluster, client)
        for route in config.routes
    ]
    return Bridge(creators, gateway, cluster, client, config.timeouts)


async def serve(
    settings: ClearmlSettings,
    bridge: tuple[BridgeConfig, Connection] | None,
    cluster: ClusterClient,
) -> NoReturn:
    """With no `bridge` to run, Jobs from an earlier configuration are still cleaned up."""
    if bridge is None:
        await Cleanup(cluster, settings.keep_for()).run(CLEAN_UP_EVERY)
    config, connection = bridge
    if connection.unshared and not config.agent_config.text:
        log.warning(
            "tasks do not get the settings in %s; put those that they need in a file, and name it"
            " in clearml.agentConfig",
            connection.unshared,
        )
    routes = {(route.queue, route.namespace) for route in config.routes}
    cleanup = Cleanup(cluster, settings.keep_for(), routes, (SECRET, config.existing_secret))
    async with ClearmlClient(connection) as client, asyncio.TaskGroup() as tasks:
        tasks.create_task(cleanup.run(min(config.interval, CLEAN_UP_EVERY)))
        await build_bridge(config, connection, cluster, client).run(config.interval)

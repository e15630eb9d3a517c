"""The bridge as one task of the controller."""

import asyncio
import logging
from typing import NoReturn

from muster.integrations.clearml.controllers.bridge import Bridge
from muster.integrations.clearml.controllers.cleanup import Cleanup
from muster.integrations.clearml.controllers.cluster import Cluster
from muster.integrations.clearml.controllers.connection import Connection
from muster.integrations.clearml.controllers.credentials import Credentials
from muster.integrations.clearml.controllers.intake import Intake
from muster.integrations.clearml.controllers.server import Server
from muster.integrations.clearml.controllers.settings import ClearmlSettings, Plan
from muster.integrations.clearml.job import SECRET, Surroundings, agent_files

log = logging.getLogger(__name__)

TIDY_EVERY = 0.5


def assemble(plan: Plan, connection: Connection, cluster: Cluster, server: Server) -> Bridge:
    files = agent_files(plan.agent_config, connection.authorities)
    around = Surroundings(connection.public, plan.existing_secret, bool(files), plan.default_image)
    credentials = Credentials(server, files, lends_token=not plan.existing_secret)
    intakes = [Intake(route, around, credentials, cluster, server) for route in plan.routes]
    return Bridge(intakes, cluster, server, plan.deadlines)


async def serve(
    settings: ClearmlSettings, wanted: tuple[Plan, Connection] | None, cluster: Cluster
) -> NoReturn:
    """With no queue to serve, there may still be Jobs from when there was one."""
    if wanted is None:
        await Cleanup(cluster, settings.keep_for()).run(TIDY_EVERY)
    plan, connection = wanted
    if connection.unshared and not plan.agent_config:
        log.warning(
            "tasks do not get the settings in %s; put those that they need in a file, and name it"
            " in clearml.agentConfig",
            connection.unshared,
        )
    routes = {(route.queue, route.namespace) for route in plan.routes}
    janitor = Cleanup(cluster, settings.keep_for(), routes, (SECRET, plan.existing_secret))
    async with Server(connection) as server, asyncio.TaskGroup() as tasks:
        tasks.create_task(janitor.run(min(plan.interval, TIDY_EVERY)))
        await assemble(plan, connection, cluster, server).run(plan.interval)

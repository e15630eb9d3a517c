"""The bridge as one task of the controller."""

import asyncio
from typing import NoReturn

from muster.clearml.bridge import Bridge
from muster.clearml.cluster import Cluster
from muster.clearml.connection import Connection
from muster.clearml.intake import Intake
from muster.clearml.janitor import keep_tidy
from muster.clearml.server import Server
from muster.clearml.settings import Plan
from muster.formats.clearml.job import SECRET, Surroundings


def assemble(plan: Plan, connection: Connection, cluster: Cluster, server: Server) -> Bridge:
    keys = None if plan.existing_secret else connection
    around = Surroundings(
        connection.public,
        plan.existing_secret or SECRET,
        mounts_config=bool(keys and keys.config),
        default_image=plan.default_image,
    )
    intakes = [Intake(route, around, keys, cluster, server) for route in plan.routes]
    return Bridge(intakes, cluster, server, plan.deadlines)


async def serve(plan: Plan, connection: Connection, cluster: Cluster) -> NoReturn:
    async with Server(connection) as server, asyncio.TaskGroup() as tasks:
        tasks.create_task(keep_tidy(cluster, plan.keep_for, min(plan.interval, 0.5)))
        await assemble(plan, connection, cluster, server).run(plan.interval)

"""A services queue, whose tasks mostly wait for the tasks that they enqueue, as pipelines do.

If they could fill a quota that those tasks need too, each would wait for the others for ever.
"""

import math
from collections.abc import Collection, Sequence

from msgspec.structs import replace

from muster.api.errors import BadField
from muster.api.k8s.meta import Json
from muster.api.k8s.pod import Template
from muster.api.podspec.requests import requests_of_template
from muster.core.model.queues import Queue, QueueConfig
from muster.core.model.resources import ONE, PODS, Resources, total
from muster.integrations.clearml.job import Route
from muster.integrations.clearml.task import Task
from muster.integrations.clearml.template import PodTemplate

NAME = "services"  # the queue that ClearML's SDK sends pipeline controllers to


def without_resources(template: PodTemplate) -> PodTemplate:
    """For a template that was written for tasks that compute, and may ask for their GPUs."""

    def bare(part: Json) -> Json:
        return {name: value for name, value in part.items() if name != "resources"}

    lists = (name for name in ("containers", "initContainers") if name in template.spec)
    containers = {name: [bare(each) for each in template.spec[name]] for name in lists}
    return replace(template, spec=bare(template.spec) | containers)


def most_at_once(route: Route, routes: Sequence[Route], config: QueueConfig) -> float:
    """How many tasks of a services queue may have a Job.

    In a quota that it shares with other ClearML queues, its tasks take at most half of each
    resource, and leave enough for the largest task of those queues.
    """
    if (queue := _queue_of(route, config)) is None:
        return math.inf
    sharing = [each for each in routes if _queue_of(each, config) is queue]
    if not (steps := [_requests(each) for each in sharing if not each.is_services]):
        return math.inf
    quota = total(Resources({fr.resource: q.nominal}) for fr, q in queue.quotas.items())
    shares = len(sharing) - len(steps)
    room = {r: min(n // 2, n - max(step[r] for step in steps)) for r, n in quota.items() if n}
    counts = (room[r] // shares // n for r, n in _requests(route).items() if n and r in room)
    return max(min(counts, default=math.inf), 0)


def why_it_waits(task: Task, running: Collection[str], most: float) -> str:
    """Empty if it may have a Job. A pipeline within a pipeline may, as its parent waits for it."""
    if len(running) < most or task.parent in running:
        return ""
    if not most:
        return (
            "it would leave too little quota for the tasks that it enqueues; ask an admin to give"
            " the services queue a ClusterQueue of its own"
        )
    return f"{most} services run at once, so that the tasks that they enqueue have quota left"


def _queue_of(route: Route, config: QueueConfig) -> Queue | None:
    local = config.local_queue(route.namespace, route.local_queue)
    return config.queues.get(local.queue) if local else None


def _requests(route: Route) -> Resources:
    """A malformed template counts as empty: the dry run of its Job reports it."""
    try:
        return requests_of_template(Template().with_spec(route.template.spec)) + {PODS: ONE}
    except BadField:
        return Resources({PODS: ONE})

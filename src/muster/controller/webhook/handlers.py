"""The webhook's replies. Each is computed on a thread, so that none delays renewing the Lease."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from muster import nesting
from muster.api.k8s import malformed
from muster.api.k8s.admission_review import Mutation, Request, Review, answer
from muster.api.k8s.meta import Object
from muster.api.k8s.pod import DEFAULT_SCHEDULER
from muster.api.kueue import grants
from muster.controller.state import discovery
from muster.controller.webhook import lookups
from muster.integrations import webhooks
from muster.integrations.integration import NamespaceQueues, Webhook
from muster.integrations.interface import GenericJob
from muster.integrations.pods import webhook as pod_webhook
from muster.integrations.registry import POD_HOOKS, WEBHOOKS
from muster.integrations.workload import topology
from muster.kube.client import Client
from muster.kube.errors import KubeError

LARGEST_REVIEW = 8 * 2**20  # bytes: the largest request, twice


def app(client: Client) -> web.Application:
    routes = web.Application(client_max_size=LARGEST_REVIEW, middlewares=[_unavailable])
    for webhook in WEBHOOKS:
        routes.router.add_post(webhooks.PATH + webhook.path, partial(_review, client, webhook))
    routes.router.add_post(webhooks.PATH + pod_webhook.PATH, partial(_review_pod, client))
    return routes


@web.middleware
async def _unavailable(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except KubeError as error:
        raise web.HTTPServiceUnavailable(text=str(error)) from None


async def _review(client: Client, webhook: Webhook, http: web.Request) -> web.Response:
    request = await _decode(http, webhook.model)
    if not await _is_in_force(client, webhook.needs):
        return await _reply(request, partial(Mutation, []))
    queues = NamespaceQueues()
    if webhook.chooses_queue and not request.object.queue_label():
        names_one = bool(request.object.queue_name())
        queues = await lookups.queues_of(client, request.namespace, for_volcano=names_one)
    return await _reply(request, partial(_mutate, webhook, request, queues))


def _mutate(webhook: Webhook, request: Request[Any], queues: NamespaceQueues) -> Mutation:
    is_new_job = request.old_object is None and isinstance(request.object, GenericJob)
    if is_new_job and (refusal := topology.refusal(request.object)):
        return Mutation([], refusal=refusal)
    return webhook.mutate(request, queues)


async def _review_pod(client: Client, http: web.Request) -> web.Response:
    request = await _decode(http, pod_webhook.Submitted)
    pod = await asyncio.to_thread(request.object.read)
    new = await lookups.lineage_of(client, pod, request.namespace)
    if pod_webhook.needs_queues(pod):
        annotated = grants.volcano_queue(
            *(each.metadata.annotations for each in (pod, *new.owners))
        )
        for_volcano = bool(annotated) or pod.spec.scheduler_name != DEFAULT_SCHEDULER
        queues = await lookups.queues_of(client, request.namespace, for_volcano=for_volcano)
        new = new._replace(queues=queues)
    hooks = [hook for hook in POD_HOOKS if await _is_in_force(client, hook.needs(pod))]
    return await _reply(request, partial(pod_webhook.mutate, request, new, hooks))


async def _is_in_force(client: Client, kind: type[Object] | None) -> bool:
    return kind is None or not await discovery.is_unmanaged(client, kind)


async def _reply(request: Request[Any], mutate: Callable[[], Mutation]) -> web.Response:
    body = await asyncio.to_thread(lambda: msgspec.json.encode(answer(request.uid, mutate())))
    return web.Response(body=body, content_type="application/json")


async def _decode(http: web.Request, model: type) -> Request[Any]:
    def decode(body: bytes) -> Request[Any]:
        review: Any = Review[model]  # type: ignore[valid-type]
        request: Request[Any] = msgspec.json.decode(nesting.truncate(body), type=review).request
        return request

    try:
        return await asyncio.to_thread(decode, await http.read())
    except malformed.DECODE_ERRORS as error:
        raise web.HTTPBadRequest(text=f"not an AdmissionReview of this kind: {error}") from None

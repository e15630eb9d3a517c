"""The webhook's replies. Each is computed on a thread, so that none delays renewing the Lease."""

import asyncio
from functools import partial
from typing import Any

import msgspec
from aiohttp import web

from muster import nesting
from muster.api.k8s import malformed
from muster.api.k8s.admission_review import Request, Review, answer
from muster.api.k8s.meta import Object, reader
from muster.api.kueue import grants
from muster.api.kueue.queues import LocalQueue
from muster.controller.state import discovery
from muster.integrations import webhooks
from muster.integrations.integration import NamespaceQueues, Webhook
from muster.integrations.interface import GenericJob
from muster.integrations.registry import WEBHOOKS
from muster.integrations.volcano.queue import Queue
from muster.kube.client import Client
from muster.kube.errors import KubeError
from muster.kube.resource import NAMESPACES, resource_of

LARGEST_REVIEW = 8 * 2**20  # bytes: the largest request, twice
_read_local_queue = reader(LocalQueue)


def app(client: Client) -> web.Application:
    routes = web.Application(client_max_size=LARGEST_REVIEW)
    for webhook in WEBHOOKS:
        routes.router.add_post(webhooks.PATH + webhook.path, partial(_review, client, webhook))
    return routes


async def _review(client: Client, webhook: Webhook, http: web.Request) -> web.Response:
    request = await _decode(http, webhook.model)
    queues = NamespaceQueues()
    if webhook.chooses_queue and not request.object.queue_label():
        try:
            queues = await _queues_for(client, request.object, request.namespace)
        except KubeError as error:
            raise web.HTTPServiceUnavailable(text=str(error)) from None

    def reply() -> bytes:
        return msgspec.json.encode(answer(request.uid, webhook.mutate(request, queues)))

    return web.Response(body=await asyncio.to_thread(reply), content_type="application/json")


async def _queues_for(client: Client, job: GenericJob, namespace: str) -> NamespaceQueues:
    """Read afresh, since a queue may have come in the same `kubectl apply` as the job."""
    listed = await client.list(resource_of(LocalQueue), msgspec.Raw, namespace)
    volcano_queue = await _volcano_queue_of(client, namespace)
    names_one = bool(volcano_queue or job.queue_name())
    return NamespaceQueues(
        [_read_local_queue(bytes(each)) for each in listed],
        volcano_queue,
        volcano_runs=names_one and await discovery.is_unmanaged(client, Queue),
    )


async def _volcano_queue_of(client: Client, namespace: str) -> str:
    """It lists and does not get, since the controller's role allows only list and watch."""
    query = {"fieldSelector": f"metadata.name={namespace}"}
    found = await client.list(NAMESPACES, Object, query=query)
    return found[0].metadata.annotations.get(grants.VOLCANO_QUEUE_ANNOTATION, "") if found else ""


async def _decode(http: web.Request, model: type) -> Request[Any]:
    def decode(body: bytes) -> Request[Any]:
        review: Any = Review[model]  # type: ignore[valid-type]
        request: Request[Any] = msgspec.json.decode(nesting.truncate(body), type=review).request
        return request

    try:
        return await asyncio.to_thread(decode, await http.read())
    except malformed.DECODE_ERRORS as error:
        raise web.HTTPBadRequest(text=f"not an AdmissionReview of a job: {error}") from None

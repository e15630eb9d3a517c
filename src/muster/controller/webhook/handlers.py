"""The webhook's answers. Each is worked out on a thread, so that the Lease waits for none."""

import asyncio
from typing import TypeVar

import msgspec
from aiohttp import web

from muster import nesting
from muster.api.k8s.meta import Json, Object, reader
from muster.api.kueue import constants as kueue
from muster.api.kueue import grants
from muster.api.kueue.queues import LocalQueue
from muster.api.schema import malformed
from muster.controller.state import discovery
from muster.integrations import webhooks
from muster.integrations.batch import webhook as batch_webhook
from muster.integrations.volcano.job import webhook as volcano_webhook
from muster.integrations.volcano.queue import Queue
from muster.kube.client import Client
from muster.kube.errors import KubeError
from muster.kube.resource import NAMESPACES, resource_of

LARGEST_REVIEW = 8 * 2**20  # bytes: the largest request, twice
_T = TypeVar("_T")
_read_local_queue = reader(LocalQueue)


def app(client: Client) -> web.Application:
    async def created(http: web.Request) -> web.Response:
        request = (await _decode(http, webhooks.Review)).request
        job, local_queues = request.object, list[LocalQueue]()
        volcano_queue, for_volcano = "", False
        try:
            if not job.metadata.labels.get(kueue.QUEUE):
                # Read afresh: a queue may have come in the same `kubectl apply` as the Job.
                listed = await client.list(resource_of(LocalQueue), msgspec.Raw, request.namespace)
                local_queues = [_read_local_queue(bytes(each)) for each in listed]
                volcano_queue = await _volcano_queue_of(client, request.namespace)
                if volcano_queue or job.queue_name():
                    for_volcano = await discovery.is_unmanaged(client, Queue)
        except KubeError as error:
            raise web.HTTPServiceUnavailable(text=str(error)) from None
        changes = batch_webhook.at_creation(
            job, local_queues, volcano_queue, for_volcano=for_volcano
        )
        return _reply(await asyncio.to_thread(webhooks.answer, request.uid, changes))

    routes = web.Application(client_max_size=LARGEST_REVIEW)
    routes.router.add_post(webhooks.PATH, created)
    routes.router.add_post(webhooks.PATH + webhooks.UPDATES, _updated)
    routes.router.add_post(webhooks.PATH + volcano_webhook.PATH, _respelled)
    return routes


async def _volcano_queue_of(client: Client, namespace: str) -> str:
    """By a list, which takes no right beyond those of a watch."""
    found = await client.list(
        NAMESPACES, Object, query={"fieldSelector": f"metadata.name={namespace}"}
    )
    return next((each.metadata.annotations.get(grants.VOLCANO_QUEUE, "") for each in found), "")


async def _updated(http: web.Request) -> web.Response:
    request = (await _decode(http, webhooks.Review)).request
    old, new = request.old_object or request.object, request.object
    warnings = [batch_webhook.KEPT_RUNNING] * batch_webhook.is_being_suspended(old, new)
    return _reply(webhooks.answer(request.uid, batch_webhook.at_update(old, new), warnings))


async def _respelled(http: web.Request) -> web.Response:
    request = (await _decode(http, volcano_webhook.Review)).request
    changes = volcano_webhook.restorations(request.old_object.spec, request.object.spec)
    return _reply(await asyncio.to_thread(webhooks.answer, request.uid, changes))


async def _decode(http: web.Request, into: type[_T]) -> _T:
    def decode(body: bytes) -> _T:
        return msgspec.json.decode(nesting.truncate(body), type=into)

    try:
        return await asyncio.to_thread(decode, await http.read())
    except malformed.DECODE_ERRORS as error:
        raise web.HTTPBadRequest(text=f"not an AdmissionReview of a job: {error}") from None


def _reply(answer: Json) -> web.Response:
    return web.Response(body=msgspec.json.encode(answer), content_type="application/json")

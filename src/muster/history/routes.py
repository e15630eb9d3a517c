"""The history as an aggregated API: its paths, and who may read what.

A user's rights to the history are their rights to the live objects. A parameter's value is JSON.
"""

import asyncio
from collections.abc import Awaitable, Callable
from datetime import datetime
from http import HTTPStatus
from typing import NamedTuple, TypeVar

import msgspec
from aiohttp import web
from msgspec.structs import replace

from muster.api.errors import BadField
from muster.api.installation.names import HISTORY
from muster.api.k8s.meta import Object, seconds
from muster.api.kueue.workload import Workload
from muster.api.logs.container_log import RunId
from muster.controller.aggregation.app import ApiGroup, ApiResource, Handler
from muster.controller.aggregation.caller import Caller, Refusal
from muster.history.client import RECORDS, USAGES
from muster.history.errors import OtherCluster, Unavailable
from muster.history.records import JobFilter, UsageQuery
from muster.history.store import Store
from muster.integrations.registry import JOB_KIND_BY_NAME
from muster.kube.resource import NAMESPACES, PODS, Key, Resource, resource_of

_T = TypeVar("_T")
_Route = Callable[[Store, Caller, web.Request], Awaitable[object]]


class _Right(NamedTuple):
    verb: str
    resource: Resource
    part: str = ""


_LIST_JOBS = _Right("list", resource_of(Workload))  # every job has one, whatever its kind
_READ_LOGS = _Right("get", PODS, "log")


def api_group(store: Store) -> ApiGroup:
    def served(route: _Route) -> Handler:
        async def handler(caller: Caller, request: web.Request) -> object:
            try:
                await store.identify_cluster(caller.client)
                return await route(store, caller, request)
            except BadField as error:
                raise Refusal(HTTPStatus.BAD_REQUEST, str(error)) from None
            except OtherCluster as error:
                message = "its database is another cluster's; the controller's log has the remedy"
                raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, message) from error
            except Unavailable as error:  # its text names the database, which is not for users
                message = "the controller cannot use its database, and logs why"
                raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, message) from error

        return handler

    namespace = "/namespaces/{namespace}"
    routes: dict[str, _Route] = {
        **{f"{scope}/{RECORDS.plural}": _jobs for scope in ("", namespace)},
        **{f"{scope}/{USAGES.plural}": _usage for scope in ("", namespace)},
        f"{namespace}/{RECORDS.plural}/{{job}}": _job,
        f"{namespace}/{RECORDS.plural}/{{job}}/logs": _logs,
        f"{namespace}/{RECORDS.plural}/{{job}}/log": _logs,
    }
    kinds = [ApiResource(RECORDS.plural, "JobRecord"), ApiResource(USAGES.plural, "Usage")]
    return ApiGroup(HISTORY, kinds, {path: served(route) for path, route in routes.items()})


async def _jobs(store: Store, caller: Caller, request: web.Request) -> object:
    scope = await _scope(caller, request, _LIST_JOBS)
    wanted = _parameter(request, "filter", JobFilter, "{}")
    after = _later(wanted.created_after, scope.created_after)
    return await store.jobs(replace(wanted, namespaces=scope.namespaces, created_after=after))


async def _job(store: Store, caller: Caller, request: web.Request) -> object:
    scope, job = await _scope(caller, request, _LIST_JOBS), request.match_info["job"]
    record = await store.job(replace(scope, uid=job)) or await store.job(replace(scope, name=job))
    if record is None:
        return None
    kind = JOB_KIND_BY_NAME.get((record.job.api_version, record.job.kind))
    if kind and await caller.may("list", resource_of(kind), record.job.namespace):
        return record
    return replace(record, manifest=None)


async def _logs(store: Store, caller: Caller, request: web.Request) -> object:
    scope = await _scope(caller, request, _READ_LOGS)
    namespace, uid = request.match_info["namespace"], request.match_info["job"]
    hidden = scope.created_after and not (await store.jobs(replace(scope, uid=uid))).jobs
    if request.path.endswith("/logs"):
        return [] if hidden else await store.logs(namespace, uid)
    return None if hidden else await store.log(namespace, uid, _parameter(request, "run", RunId))


async def _usage(store: Store, caller: Caller, request: web.Request) -> object:
    scope = await _scope(caller, request, _LIST_JOBS)
    query = _parameter(request, "query", UsageQuery)
    since = _later(query.since, scope.created_after)
    query = replace(query, namespaces=scope.namespaces, since=since)
    if "step" in request.query:
        return await store.usage_series(query, _parameter(request, "step", int))
    return await store.usage(query)


async def _scope(caller: Caller, request: web.Request, right: _Right) -> JobFilter:
    """The jobs that the caller may read, among those that the path is about.

    A namespace's name can be used again by another tenant. So a right to one namespace covers only
    the jobs that were submitted since it was created.
    """
    verb, resource, part = right
    if not (namespace := request.match_info.get("namespace", "")):
        await caller.require(verb, resource, "", part)
        return JobFilter()
    everywhere, _ = await asyncio.gather(
        caller.may(verb, resource, "", part), caller.require(verb, resource, namespace, part)
    )
    if everywhere:
        return JobFilter((namespace,))
    present = await caller.client.get(NAMESPACES, Key("", namespace), Object)
    return JobFilter((namespace,), created_after=present.metadata.creation_timestamp)


def _later(one: datetime | None, other: datetime | None) -> datetime | None:
    return max(filter(None, (one, other)), key=seconds, default=None)


def _parameter(request: web.Request, name: str, into: type[_T], default: str = "null") -> _T:
    try:
        return msgspec.json.decode(request.query.get(name, default), type=into)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise BadField(f"the parameter {name} cannot be read: {error}") from None

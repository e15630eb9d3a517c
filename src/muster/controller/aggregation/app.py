"""What every aggregated API has in common: authentication, discovery, and failures as a Status."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from http import HTTPStatus
from typing import NamedTuple

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler as AiohttpHandler

from muster.controller.aggregation.authentication import FrontProxy
from muster.controller.aggregation.caller import Caller, Refusal
from muster.kube.client import Client
from muster.kube.errors import KubeError

# A handler checks the caller's rights. What it returns is sent as JSON.
Handler = Callable[[Caller, web.Request], Awaitable[object]]

MOST_HEADERS = 10_000  # each of a user's groups is one


class ApiResource(NamedTuple):
    name: str  # its plural, or PLURAL/SUBRESOURCE
    kind: str
    namespaced: bool = True


class ApiGroup(NamedTuple):
    api_version: str
    resources: Sequence[ApiResource]
    routes: Mapping[str, Handler]  # for GET, by the path that follows /apis/GROUP/VERSION


def app(groups: Sequence[ApiGroup], front_proxy: FrontProxy, client: Client) -> web.Application:
    """It must be served with `front_proxy.tls()`."""

    async def serve(handler: Handler, request: web.Request) -> web.Response:
        certificate = request.get_extra_info("peercert")
        if not (user := certificate and front_proxy.user(certificate, request.headers.items())):
            raise Refusal(HTTPStatus.UNAUTHORIZED, "only the API server may call this server")
        return _reply(await handler(Caller(user, client), request))

    served = web.Application(middlewares=[_as_status], handler_args={"max_headers": MOST_HEADERS})
    for group in groups:
        routes: dict[str, Handler] = {"": partial(_discovery, group), **group.routes}
        for path, handler in routes.items():
            served.router.add_get(f"/apis/{group.api_version}{path}", partial(serve, handler))
    return served


async def _discovery(group: ApiGroup, _: Caller, __: web.Request) -> object:
    """With `get` as the only verb, the garbage collector and the namespace controller pass by."""
    common = {"singularName": "", "verbs": ["get"]}
    return {
        "apiVersion": "v1",
        "kind": "APIResourceList",
        "groupVersion": group.api_version,
        "resources": [each._asdict() | common for each in group.resources],
    }


@web.middleware
async def _as_status(request: web.Request, handler: AiohttpHandler) -> web.StreamResponse:
    try:
        return await handler(request)
    except Refusal as refusal:
        status, message = refusal.status, str(refusal)
    except web.HTTPClientError as error:
        status, message = HTTPStatus(error.status), f"{request.path}: {error.reason}"
    except KubeError as error:  # a 401 or a 403 here is the controller's, and not the user's
        status = HTTPStatus.SERVICE_UNAVAILABLE
        message = f"muster's controller cannot check your rights: {error}"
    failure = {"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": status.value}
    return _reply(failure | {"reason": status.phrase.replace(" ", ""), "message": message}, status)


def _reply(body: object, status: HTTPStatus = HTTPStatus.OK) -> web.Response:
    data = msgspec.json.encode(body)
    return web.Response(body=data, status=status, content_type="application/json")

"""What the user behind a request may do. The API server decides, anew for each request."""

from http import HTTPStatus

import msgspec

from muster.controller.aggregation.authentication import User
from muster.kube.client import Client
from muster.kube.resource import Resource

REVIEWS = Resource("authorization.k8s.io/v1", "subjectaccessreviews")


class Refusal(Exception):
    """A handler raises this to answer with a failure, which the user will read."""

    def __init__(self, status: HTTPStatus, message: str) -> None:
        super().__init__(message)
        self.status = status


class Caller:
    def __init__(self, user: User, client: Client) -> None:
        self.user = user
        self.client = client  # with the controller's rights, and not the user's

    async def may(self, verb: str, resource: Resource, namespace: str, part: str = "") -> bool:
        """An empty `namespace` means all of them. `part` is a subresource."""
        group, _, version = resource.api_version.rpartition("/")
        action = {"verb": verb, "group": group, "version": version, "resource": resource.plural}
        action |= {"subresource": part, "namespace": namespace}
        spec = msgspec.structs.asdict(self.user) | {"resourceAttributes": action}
        reply = await self.client.create(REVIEWS, "", {"spec": spec})
        return msgspec.json.decode(reply)["status"].get("allowed") is True

    async def require(self, verb: str, resource: Resource, namespace: str, part: str = "") -> None:
        if not await self.may(verb, resource, namespace, part):
            what = f"{resource}/{part}" if part else resource
            where = f"the namespace {namespace}" if namespace else "all namespaces"
            message = f'User "{self.user.user}" cannot {verb} {what} in {where}'
            raise Refusal(HTTPStatus.FORBIDDEN, message)

"""A replica's aggregated API server. Every replica serves, and the leader registers."""

import asyncio
import contextlib
import logging
import math
import time
from collections.abc import AsyncIterator, Sequence
from typing import NoReturn

from muster.api.errors import BadField
from muster.api.installation import names as installation
from muster.controller.aggregation import registration
from muster.controller.aggregation.app import ApiGroup, app
from muster.controller.aggregation.authentication import FrontProxy, read_front_proxy
from muster.controller.aggregation.registration import EXTERNAL, ApiCertRotator, Endpoint
from muster.controller.http import listening, own_address
from muster.kube.client import Client
from muster.kube.errors import KubeError
from muster.kube.resource import Key

log = logging.getLogger(__name__)

CHECK_EVERY = 5.0
UNAVAILABLE_FOR = 60.0  # at most; the API server tries a failing one at least every 30 s
FIRST_PAUSE, LONGEST_PAUSE = 30.0, 3600.0  # before one that was unavailable is registered again
UNREGISTER_WITHIN = 1.5  # when the controller stops


class AggregatedServer:
    """With `behind`, the API server calls it through that Service, as it was installed to.

    Nothing that goes wrong here stops the controller. It is logged, and tried again.
    """

    def __init__(
        self,
        client: Client,
        groups: Sequence[ApiGroup],
        address: tuple[str, int] | None,
        behind: Key | None,
    ) -> None:
        self.settled = False  # the API server sends requests here, or it is clear that it will not
        self._client = client
        self._groups = groups
        self._api_versions = [group.api_version for group in groups]
        self._address = address
        self._behind = behind
        self._certs = ApiCertRotator(client, behind or EXTERNAL, self._api_versions)
        self._endpoint: Endpoint | None = None
        self._problem = ""

    @contextlib.asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        work = (self._serve, self._certs.run) if self._groups else ()
        tasks = [asyncio.create_task(each()) for each in work]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _serve(self) -> NoReturn:
        """It listens anew when the authorities change, since TLS cannot stop trusting one."""
        while True:
            try:
                front_proxy = await read_front_proxy(self._client)
                async with self._listening(front_proxy):
                    await self._until_changed(front_proxy)
            except (KubeError, BadField) as error:
                self._warn(f"cannot serve {', '.join(self._api_versions)}: {error}")
                await asyncio.sleep(CHECK_EVERY)

    @contextlib.asynccontextmanager
    async def _listening(self, front_proxy: FrontProxy) -> AsyncIterator[None]:
        host, port = self._address or (await own_address(self._client), 0)
        name = "" if self._behind else await own_address(self._client, host)
        self._certs.serve_with(front_proxy.tls())
        served = app(self._groups, front_proxy, self._client)
        async with listening(served, host, port, self._certs.tls) as port:
            self._address = (host, port)
            self._endpoint = Endpoint(self._behind or EXTERNAL, port, name)
            yield

    async def _until_changed(self, front_proxy: FrontProxy) -> None:
        while True:
            await asyncio.sleep(CHECK_EVERY)
            with contextlib.suppress(KubeError):
                if await read_front_proxy(self._client) != front_proxy:
                    return

    async def lead(self, client: Client) -> None:
        """Keep the APIServices as they should be, until it is cancelled."""
        await self._unregister(client, {*installation.AGGREGATED} - {*self._api_versions})
        pause = FIRST_PAUSE
        try:
            while self._groups:
                problem = await self._register_until_unavailable(client)
                await self._unregister(client, {*self._api_versions})
                self._warn(
                    f"removed the APIService of {', '.join(self._api_versions)} for {pause:.0f} s,"
                    f" as it is unavailable: {problem}. Let the API server reach the controller,"
                    " or change --aggregated-api"
                )
                await asyncio.sleep(pause)
                pause = min(2 * pause, LONGEST_PAUSE)
            self.settled = True
        finally:
            if self._groups and not self._behind:  # behind a Service, other replicas go on serving
                with contextlib.suppress(KubeError, TimeoutError):
                    async with asyncio.timeout(UNREGISTER_WITHIN):
                        await registration.unregister(client, self._api_versions)

    async def _register_until_unavailable(self, client: Client) -> str:
        """It counts from when it first sees a problem, since this process may have been frozen."""
        deadline = math.inf
        while True:
            try:
                problem = await self._register(client)
            except KubeError as error:
                self._warn(f"cannot register {', '.join(self._api_versions)}: {error}")
                problem = ""  # an outage of the API server says nothing about the APIService
            if not problem:
                self.settled, deadline = True, math.inf
            elif time.monotonic() > deadline:
                return problem
            else:
                deadline = min(deadline, time.monotonic() + UNAVAILABLE_FOR)
            await asyncio.sleep(CHECK_EVERY if self.settled else 0.1)

    async def _register(self, client: Client) -> str:
        if not self._endpoint:
            return "the controller does not listen"
        problems = [
            await registration.register(client, each, self._endpoint, self._certs.authorities)
            for each in self._api_versions
        ]
        return next(filter(None, problems), "")

    async def _unregister(self, client: Client, api_versions: set[str]) -> None:
        while True:
            with contextlib.suppress(KubeError):
                return await registration.unregister(client, api_versions)
            await asyncio.sleep(CHECK_EVERY if self.settled else 0.5)

    def _warn(self, problem: str) -> None:
        if problem != self._problem:
            log.warning("%s", problem)
        self._problem, self.settled = problem, True

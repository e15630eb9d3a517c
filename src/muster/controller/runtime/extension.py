"""What a package above the controller, such as the history, may add to it."""

from typing import NoReturn, Protocol

from prometheus_client.registry import Collector

from muster.controller.log_keeping.sink import LogSink
from muster.controller.state.manager import Manager


class Extension(Protocol):
    @property
    def log_sink(self) -> LogSink: ...

    @property
    def metrics(self) -> Collector:
        """It is collected on the decision thread."""

    async def lead(self, manager: Manager) -> NoReturn:
        """Runs on the decision thread for one leader session. It must neither block nor raise."""

"""Faulty HyperNodes, and jobs that ask for a level or a domain that is not there."""

import contextlib
from collections.abc import Iterator, Sequence
from functools import cached_property

from msgspec.structs import replace

from muster.api.errors import BadField
from muster.api.k8s.meta import Object
from muster.api.k8s.node import Node
from muster.api.network_topology import HYPER_NODES, LOWEST_TIER
from muster.cli.check.devices import Devices
from muster.cli.check.findings import Diagnostic
from muster.core import reasons
from muster.core.cache.cache import Cache
from muster.core.model.gang import Gang
from muster.core.model.level_words import ANY_TOPOLOGY, no_such_level, why_unknown
from muster.core.model.queues import Queue, QueueConfig
from muster.core.model.topology import TopologyRequest
from muster.core.nomination.node_assigner import no_node
from muster.integrations.volcano.topology.hyper_node import HyperNode
from muster.integrations.volcano.topology.tree import MISSING, HyperNodeTree, Survey


class Topologies:
    """Unless `is_whole`, the objects are those of a file, and the cluster may have others."""

    def __init__(self, objects: Sequence[Object], config: QueueConfig, *, is_whole: bool) -> None:
        self._nodes = [each for each in objects if isinstance(each, Node)]
        self._tree = HyperNodeTree(each for each in objects if isinstance(each, HyperNode))
        self.devices = Devices(objects)
        self._config = config
        self._is_whole = is_whole

    def of_hyper_node(self, stored: HyperNode) -> Iterator[Diagnostic]:
        for reason, text in self._survey.faults[stored.metadata.name]:
            if reason != MISSING:
                yield Diagnostic("error", text)
            elif self._is_whole:
                yield Diagnostic("warning", text)

    def of_gang(self, gang: Gang) -> Iterator[Diagnostic]:
        local = self._config.local_queue(gang.namespace, gang.local_queue)
        queue = self._config.queues.get(local.queue) if local else None
        requests = dict.fromkeys(role.topology for role in gang.roles if role.topology)
        found = [each for request in requests for each in self._of_levels(request, queue)]
        yield from found
        has_claims = any(role.constraints.devices for role in gang.roles)
        is_picky = has_claims or any(each.is_binding for each in requests)
        if queue and self._nodes and is_picky and not found:
            least = tuple(replace(role, count=role.minimum) for role in gang.roles)
            if reason := no_node(self._cache, queue, replace(gang, roles=least, job="any")):
                yield Diagnostic("warning", reasons.no_node_ever(reason.text).text, ())

    def _of_levels(self, request: TopologyRequest, queue: Queue | None) -> Iterator[Diagnostic]:
        config = self._config
        flavors = [name for group in queue.groups for name in group.flavors] if queue else []
        usable = [t for name in flavors or [""] if (t := config.topology_of(request, [name]))]
        is_word = request.topology == ANY_TOPOLOGY
        known = list(config.topologies.values()) if is_word else usable
        if not (self._is_whole or any(each.levels for each in known)):
            return
        for level in (each for each in request.levels if each != LOWEST_TIER):
            if not (depths := {each.depth(level) for each in usable} - {None}):
                text = (why_unknown if is_word else no_such_level)(level, known)
                if self._is_whole:
                    yield Diagnostic("error" if request.is_binding else "warning", text)
                else:
                    yield Diagnostic("warning", f"by this file alone, {text}")
            elif depths == {0} and request.topology == HYPER_NODES and self._is_whole:
                text = f"no HyperNode reaches {level.strip('()')}, so its pods may be anywhere"
                yield Diagnostic("warning", f"{text}; lower the tier, or add HyperNodes")

    @cached_property
    def _survey(self) -> Survey:
        return self._tree.survey(node.metadata for node in self._nodes)

    @cached_property
    def _cache(self) -> Cache:
        cache = Cache()
        cache.configure(self._config)
        for node in self._nodes:
            with contextlib.suppress(BadField):
                cache.cluster.set_node(node.metadata.name, self._tree.read_node(node))
        self.devices.add_to(cache.cluster)
        return cache

"""All that muster has to know of one integration, beyond its kinds' own methods."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from msgspec import Struct

from muster.api.k8s.admission_review import Mutation, Request
from muster.api.k8s.meta import Json, Object
from muster.api.kueue.queues import LocalQueue
from muster.integrations.interface import GenericJob


class NamespaceQueues(Struct, frozen=True):
    """What decides the queue of a job that has no queue label."""

    local_queues: Sequence[LocalQueue] = ()
    volcano_queue: str = ""  # that the Namespace's annotation names
    volcano_runs: bool = False  # then a Volcano Queue's name is for Volcano itself to read


class Webhook(Struct, frozen=True):
    """One path of muster's mutating webhook."""

    path: str  # below the webhook's own
    # Entries of the MutatingWebhookConfiguration. Where and how to call muster is added to each.
    registrations: Sequence[Json]
    model: type  # into which the request's object is decoded
    mutate: Callable[[Request[Any], NamespaceQueues], Mutation]
    chooses_queue: bool = False  # only then are the namespace's queues read for it


class Incumbent(NamedTuple):
    """The system that serves an integration's kinds before a take-over, and how it is known.

    `images`, `webhooks`, `leases` and `all_kinds` are regular expressions.
    """

    title: str
    group: str  # its API groups end in this
    kinds: tuple[type[Object], ...]  # those that muster takes over from it
    images: str  # of its controllers, without registry and tag
    webhooks: str
    leases: str
    all_kinds: str = ".+"  # as `Kind.group`: those in its groups that its controllers serve

    def has(self, group: str) -> bool:
        return f".{group}".endswith(f".{self.group}")

    def serves(self, group: str, kind: str) -> bool:
        return self.has(group) and bool(re.fullmatch(self.all_kinds, f"{kind}.{group}"))


class Integration(Struct, frozen=True, kw_only=True):
    # Muster watches and queues these. `muster check` reads them, and users' roles cover them.
    jobs: Sequence[type[GenericJob]] = ()
    # Muster generates, installs and watches the CRDs of these.
    crds: Sequence[type[Object]] = ()
    # The annotations that only its jobs act on. `muster check` warns of them on any other kind.
    annotations: Sequence[str] = ()
    # What an uninstall has to take off, by the kind of object.
    finalizers: Mapping[type[Object], str] = {}

    # RBAC rules beyond those that every job and every CRD needs.
    controller_rules: Sequence[Json] = ()
    user_rules: Sequence[Json] = ()
    # ValidatingAdmissionPolicies, with their bindings. They hold while muster is down, too.
    policies: Sequence[Json] = ()
    webhooks: Sequence[Webhook] = ()

    incumbent: Incumbent | None = None
    # A module with a function `setup(manager)`. It is named and not imported, as it does I/O.
    controllers: str = ""

"""What an integration declares to the rest of muster, beyond the methods of its kinds."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from msgspec import Struct

from muster.api.k8s.admission_review import Mutation, Request
from muster.api.k8s.meta import Json, Object
from muster.api.k8s.pod import Pod
from muster.api.kueue import grants
from muster.api.kueue.queues import LocalQueue
from muster.integrations.composed.composition import Composition
from muster.integrations.interface import GenericJob


class NamespaceQueues(Struct, frozen=True):
    """What decides the queue of a job that has no queue label."""

    local_queues: Sequence[LocalQueue] = ()
    volcano_queue: str = ""  # the one that the Namespace's annotation names
    volcano_runs: bool = False  # if Volcano still runs, jobs that name its Queues are left to it

    def confines(self) -> bool:
        """Whether the namespace's jobs and accelerators must go through a queue."""
        has_volcano_queue = bool(self.volcano_queue) and not self.volcano_runs
        return has_volcano_queue or any(map(grants.is_exclusive, self.local_queues))


class NewPod(NamedTuple):
    """A pod that is being created. It has no UID yet, and perhaps no name."""

    pod: Pod
    owners: Sequence[Object] = ()  # its controller first, then that one's controller
    # Empty for a pod that has a queue label, and for a plain pod of a ReplicaSet or a StatefulSet,
    # unless it names another scheduler.
    queues: NamespaceQueues = NamespaceQueues()
    named: Mapping[type[Object], Object] = {}  # what the hooks' `named` have found


class Claim(Struct, frozen=True):
    """That a new pod is to be gated, and what it gets beside what every gated pod does."""

    labels: Mapping[str, str] = {}
    annotations: Mapping[str, str] = {}
    spec: Mapping[str, object] = {}  # fields of its spec to set, or with None to remove


class PodHook(Struct, frozen=True, kw_only=True):
    """How a kind whose pods others create has the pod webhook gate them. The first claim holds."""

    claim: Callable[[NewPod], Claim | None]
    # CEL about the pod, `object`. Each call of the webhook costs, so they should be narrow. While
    # muster is down, a pod that meets the first starts with no queue, and the second is refused.
    may_claim: str = ""
    must_claim: str = ""
    # The kinds to read for `NewPod.owners`, beside the jobs whose pods others create.
    owners: Sequence[type[Object]] = ()
    # The labels and annotations that tie a gated pod to its job. A tenant cannot edit them.
    fixed: Sequence[str] = ()
    # The kind, if any, that must be in force in the cluster for `claim` to be asked about a pod.
    needs: Callable[[Pod], type[Object] | None] = lambda pod: None
    # The kind and name of an object that the pod names, to read for `NewPod.named`.
    named: Callable[[Pod], tuple[type[Object], str] | None] = lambda pod: None
    # Given muster's namespace, the policies that refuse a pod which it should have claimed.
    policies: Callable[[str], Sequence[Json]] = lambda namespace: ()


class Webhook(Struct, frozen=True):
    """One path of muster's mutating webhook."""

    path: str  # appended to the webhook's base path
    # Entries of the MutatingWebhookConfiguration. Muster adds the `clientConfig` to each.
    registrations: Sequence[Json]
    model: type  # the type that the request's object is decoded as
    mutate: Callable[[Request[Any], NamespaceQueues], Mutation]
    chooses_queue: bool = False  # the namespace's queues are looked up only if this is set
    needs: type[Object] | None = None  # it changes nothing unless this kind is in force


class Incumbent(NamedTuple):
    """The system that serves an integration's kinds before a take-over, and how to recognise it.

    `images`, `webhooks`, `leases` and `all_kinds` are regular expressions for names.
    """

    title: str
    group: str  # the suffix of its API groups
    kinds: tuple[type[Object], ...]  # those that muster takes over from it
    images: str  # of its controllers, without registry and tag
    webhooks: str
    leases: str
    all_kinds: str = ".+"  # the kinds in its groups that it serves, as `Kind.group`

    def has(self, group: str) -> bool:
        return f".{group}".endswith(f".{self.group}")

    def serves(self, group: str, kind: str) -> bool:
        return self.has(group) and bool(re.fullmatch(self.all_kinds, f"{kind}.{group}"))


class Integration(Struct, frozen=True, kw_only=True):
    """One integration's kinds, and what muster installs and runs for them."""

    # Muster watches and queues these. `muster check` reads them, and users' roles cover them.
    jobs: Sequence[type[GenericJob]] = ()
    # The kinds of job that are made of pods, and have no object of their own.
    compositions: Sequence[Composition] = ()
    # Muster generates, installs and watches the CRDs of these.
    crds: Sequence[type[Object]] = ()
    # Muster watches these while the cluster has somebody else's CRD for them, and only then. A kind
    # of job is in `jobs` too. A kind that muster runs under its own CRD, and only queues under
    # another's, has one class in `crds` and one here. A class that is in both is watched under
    # either CRD.
    external: Sequence[type[Object]] = ()
    # The annotations that only these jobs act on. `muster check` warns of them on any other kind.
    annotations: Sequence[str] = ()
    # The finalizer that an uninstall must remove from each kind of object.
    finalizers: Mapping[type[Object], str] = {}

    # RBAC rules beyond those that every job and every CRD needs.
    controller_rules: Sequence[Json] = ()
    user_rules: Sequence[Json] = ()
    # ValidatingAdmissionPolicies, with their bindings. They hold while muster is down, too.
    policies: Sequence[Json] = ()
    webhooks: Sequence[Webhook] = ()
    pod_hooks: Sequence[PodHook] = ()

    incumbent: Incumbent | None = None
    # The name of a module with a function `setup(manager)`. Only the controller imports it, since
    # it does I/O.
    controllers: str = ""

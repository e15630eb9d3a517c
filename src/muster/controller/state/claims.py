"""Keeping track of the devices that Workloads claim, so that a change re-reads only its users."""

from collections import defaultdict
from collections.abc import Callable, Mapping

from msgspec.structs import replace

from muster.api.devices.charges import is_covered, with_charges
from muster.api.devices.claims import ANY_CLASS, Key, PodClaims, key_of
from muster.api.devices.placement import with_devices
from muster.api.k8s.devices import ResourceClaim
from muster.api.k8s.meta import Object
from muster.api.k8s.pod import Pod, PodSpec
from muster.api.kueue.workload import Workload
from muster.api.podspec.pod_info import role_of
from muster.api.podspec.requests import requests_of_pod
from muster.api.podspec.shape import ExpectedPod
from muster.controller.state.informers import Informers
from muster.controller.state.readers import Readers
from muster.core.model.gang import PodControl, Role
from muster.core.model.resources import Resources
from muster.core.workload.info import Owner, WorkloadInfo
from muster.integrations.workload.roles import pod_specs


class ClaimSync:
    def __init__(
        self,
        informers: Informers,
        infos: Mapping[str, WorkloadInfo],
        on_change: Callable[[str], None],
    ) -> None:
        """`on_change` gets the UID of each Workload that has to be read again."""
        self.on_pod: list[Callable[[Pod], None]] = []  # told when a claim made for it changes
        self._informers = informers
        self._claims = informers.device_claims
        self._infos = infos
        self._on_change = on_change
        self._readers = Readers[Key]()
        for each in (
            informers.device_classes,
            informers.claim_templates,
            informers.resource_claims,
        ):
            each.listen(self._changed)
        informers.pods.listen(self._pod_changed)

    def apply(
        self, info: WorkloadInfo, workload: Workload, expected: Mapping[str, ExpectedPod]
    ) -> WorkloadInfo:
        """See `with_charges`."""
        gang, read = info.gang, {ANY_CLASS}
        self.forget(gang.uid)
        if info.finished or info.owner is Owner.ADOPTED:
            return info
        specs, existing = pod_specs(workload, expected), self._existing(info)
        has_claims = bool(existing) or any(spec.resource_claims for spec in specs.values())
        is_charged = info.admission and any(each.devices for each in info.admission.assignments)
        extended = [name for role in gang.roles for name in role.requests if "/" in name]
        if has_claims or is_charged or any(map(self._claims.class_behind, extended)):
            pods: dict[str, list[PodClaims]] = {}
            for role in (each for each in gang.roles if each.name in specs):
                own = pods[role.name] = [
                    self._claims.of_existing(pod, read) for pod in existing.get(role.name, ())
                ]
                if len(own) < role.count:
                    own.append(self._claims.of_pod(gang.namespace, specs[role.name], read))
            info = with_devices(with_charges(info, pods, self._claims), pods, self._claims)
            info = self._without_charges_as_requests(info, specs, expected)
        if has_claims or extended:
            self._readers.set(gang.uid, read)
        return info

    def forget(self, uid: str) -> None:
        self._readers.forget(uid)

    def set_most_for_one_node(self, devices: Mapping[str, int]) -> None:
        if devices != self._claims.most_for_one_node:
            self._claims.most_for_one_node = devices
            for uid in self._readers.of(ANY_CLASS):
                self._on_change(uid)

    def is_ready(self, pod: Pod, info: WorkloadInfo) -> bool:
        """Whether the pod's claims exist, and its job's charge covers them."""
        if not pod.spec.resource_claims:
            return True
        found = self._claims.of_existing(pod, set())
        return not found.problem and is_covered(found, role_of(pod), info, self._claims)

    def _existing(self, info: WorkloadInfo) -> dict[str, list[Pod]]:
        """By role, the pods with claims that the admission is for, or will be for."""
        found = defaultdict[str, list[Pod]](list)
        if self._claims.classes and (info.admission or info.gang.control is PodControl.COMPOSED):
            for pod in self._informers.pods_by_job[info.gang.job]:
                if pod.spec.resource_claims and pod.live:
                    found[role_of(pod)].append(pod)
        return found

    def _without_charges_as_requests(
        self, info: WorkloadInfo, specs: Mapping[str, PodSpec], expected: Mapping[str, ExpectedPod]
    ) -> WorkloadInfo:
        """Until its dry run, a role is taken to request all that it is charged, devices and all."""

        def corrected(role: Role) -> Role:
            if not (role.name in specs and expected.get(role.name, ExpectedPod()).provisional):
                return role
            written = requests_of_pod(specs[role.name]).requests
            requests = role.requests | {name: written[name] for _, name in role.device_charge.names}
            return replace(role, requests=Resources({r: n for r, n in requests.items() if n}))

        return replace(info, gang=replace(info.gang, roles=tuple(map(corrected, info.gang.roles))))

    def _changed(self, old: Object | None, new: Object | None) -> None:
        if (either := new or old) is None:
            return
        if not (old and new) or _version(old) != _version(new):
            for uid in self._readers.of(key_of(either)):
                self._on_change(uid)
        owner = either.metadata.controller if isinstance(either, ResourceClaim) else None
        if owner and (pod := self._informers.pods.get(either.metadata.namespace, owner.name)):
            self._pod_changed(pod, pod)
            for listener in self.on_pod:
                listener(pod)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        """A job is read again if this pod or its successor may cost more, or may be awaited."""
        if (pod := new or old) is None or not pod.spec.resource_claims:
            return
        if new and new.live:
            found = self._claims.of_existing(pod, set())
        else:
            found = self._claims.of_pod(pod.metadata.namespace, pod.spec, set())
        for workload in self._informers.workloads_by_job[pod.job_uid]:
            info = self._infos.get(workload.metadata.uid)
            if info is None or info.finished:
                continue
            is_awaited = info.admission is None or info.missing_claim != ""
            if (
                is_awaited
                or found.missing
                or not is_covered(found, role_of(pod), info, self._claims)
            ):
                self._on_change(workload.metadata.uid)


def _version(stored: Object) -> object:
    """A claim's status changes with each pod that uses it, and only its allocation counts."""
    if isinstance(stored, ResourceClaim):
        return stored.spec, stored.metadata.deleting, stored.status.allocation
    return stored.metadata.resource_version

"""Checking what a job's pods claim: the templates and claims, their classes, and the mappings."""

import contextlib
from collections.abc import Container, Iterable, Iterator, Sequence

from muster.api.devices.claims import Claim, Claims
from muster.api.devices.mappings import SETTING
from muster.api.devices.placement import read_classes, read_slice, with_devices
from muster.api.errors import BadField
from muster.api.k8s.devices import DeviceClass, ResourceClaim, ResourceClaimTemplate, ResourceSlice
from muster.api.k8s.meta import Object
from muster.api.k8s.pod import PodClaim
from muster.api.kueue.workload import Workload
from muster.cli.check.findings import Diagnostic, Finding
from muster.cli.check.references import Sources
from muster.cli.lookup import suggestion
from muster.core.model.device_charge import IMPLICIT_PREFIX
from muster.core.model.wait_reason import WaitCode
from muster.core.placement.cluster import ClusterState
from muster.core.workload.info import WorkloadInfo
from muster.integrations.interface import GenericJob
from muster.integrations.workload.roles import pod_specs

KINDS: tuple[type[Object], ...] = (ResourceClaim, ResourceClaimTemplate, DeviceClass)


class Devices:
    """The cluster's devices, for trying jobs on its empty nodes."""

    def __init__(self, objects: Sequence[Object]) -> None:
        self._claims = Claims({}, objects)
        self._slices = [each for each in objects if isinstance(each, ResourceSlice)]

    def add_to(self, cluster: ClusterState) -> None:
        cluster.set_device_classes(read_classes(self._claims))
        for stored in self._slices:
            with contextlib.suppress(BadField):
                cluster.set_slice(stored.metadata.name, read_slice(stored))
        cluster.sync()

    def with_claims(self, info: WorkloadInfo, workload: Workload) -> WorkloadInfo:
        """If it sees no slice, they may be hidden, and so the claims are left out."""
        specs = pod_specs(workload, {}) if self._slices and not info.finished else {}
        namespace = info.gang.namespace
        pods = {role: [self._claims.of_pod(namespace, s, set())] for role, s in specs.items()}
        return with_devices(info, pods, self._claims)


def diagnose(
    job: GenericJob, sources: Sources, complete: Container[type[Object]]
) -> Iterator[Diagnostic]:
    """`complete` has the kinds of which `sources` has all that the cluster has."""
    for entry in claims_of(job):
        name = entry.resource_claim_template_name or entry.resource_claim_name
        kind = ResourceClaimTemplate if entry.resource_claim_template_name else ResourceClaim
        found = sources.find(kind, job.metadata.namespace, name)
        if isinstance(found, ResourceClaim | ResourceClaimTemplate):
            spec = found.spec if isinstance(found, ResourceClaim) else found.spec.spec
            for choice in Claim(spec).choices:
                yield from _of_class(choice.device_class_name, sources, complete)
            continue
        close = suggestion(name, sources.names(kind))
        if kind in complete:
            text = f"its {kind.KIND} {name} does not exist; {close or 'create it'}"
            yield Diagnostic("error", text)
        elif sources.in_files:
            text = f"its devices were not checked, since {kind.KIND} {name} is not in these files"
            yield Diagnostic("warning", f"{text}; {close or 'add its file'}")


def claims_of(job: GenericJob) -> list[PodClaim]:
    with contextlib.suppress(BadField):  # that is reported in its own right
        return [claim for s in job.pod_sets() for claim in s.template.pod_spec().resource_claims]
    return []


def unmapped(objects: Iterable[Object]) -> Iterator[Finding]:
    """In a cluster only the controller knows its settings, so this goes by what it has noted."""
    for workload in (each for each in objects if isinstance(each, Workload)):
        status, meta = workload.status, workload.metadata
        asked = (name for each in status.resource_requests for name in each.resources)
        is_stuck = status.muster.wait == WaitCode.TOO_LARGE.value
        if is_stuck and any(name.startswith(IMPLICIT_PREFIX) for name in asked):
            job = meta.controller or workload.reference()
            subject = f"{job.kind} {meta.namespace}/{job.name}"
            yield Finding("error", status.muster.reason, object=subject)


def _of_class(
    name: str, sources: Sources, complete: Container[type[Object]]
) -> Iterator[Diagnostic]:
    found = sources.find(DeviceClass, "", name)
    if found is None and DeviceClass in complete:
        close = suggestion(name, sources.names(DeviceClass)) or "install its driver"
        yield Diagnostic("error", f"its DeviceClass {name} does not exist; {close}")
    elif sources.mappings is not None:
        resource = Claims(sources.mappings, filter(None, [found])).resource_of(name)
        if resource.startswith(IMPLICIT_PREFIX):
            text = f"its DeviceClass {name} is not in {SETTING}"
            yield Diagnostic("warning", f"{text}; add it, or give its queue quota for {resource}")

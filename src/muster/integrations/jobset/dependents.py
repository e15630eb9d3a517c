"""The headless Service and the volume claims of a JobSet."""

from collections.abc import Iterator

from muster import keys
from muster.api.k8s.meta import Meta
from muster.integrations.jobset import names
from muster.integrations.jobset.spec import JobSetSpec
from muster.integrations.managed.job import Dependent


def service(meta: Meta, spec: JobSetSpec) -> Iterator[Dependent]:
    if spec.network.enable_dns_hostnames:
        body = {
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": {"name": names.subdomain(meta.name, spec)},
            "spec": {
                "clusterIP": "None",
                "selector": _labels(meta),
                "publishNotReadyAddresses": spec.network.publish_not_ready_addresses,
            },
        }
        yield Dependent("services", body, may_exist=True)


def claims(meta: Meta, spec: JobSetSpec) -> Iterator[Dependent]:
    for policy in spec.volume_claim_policies:
        stays = policy.retention_policy.when_deleted == "Retain"
        for template in policy.templates:
            own = template.metadata
            body = {
                "apiVersion": "v1",
                "kind": "PersistentVolumeClaim",
                "metadata": {
                    "name": names.claim_name(meta.name, own.name),
                    "labels": own.labels | _labels(meta),
                    "annotations": own.annotations,
                },
                "spec": template.spec,
            }
            yield Dependent(
                "persistentvolumeclaims",
                body,
                once=True,
                outlasts=True,
                may_exist=stays,
                owned=not stays,
            )


def _labels(meta: Meta) -> dict[str, str]:
    """The UID tells it from an older job of its name, and whose a claim with no owner is."""
    return {names.JOBSET_NAME: meta.name, keys.JOB_UID: meta.uid}

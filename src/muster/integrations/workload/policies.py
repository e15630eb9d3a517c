"""The admission policy that lets users change only `spec.active` in a job's Workload."""

from muster.api.installation.policies import on, policy, unchanged
from muster.api.k8s.meta import Json
from muster.api.kueue import constants as kueue
from muster.api.kueue.expressions import IS_ADMIN, may
from muster.api.kueue.workload import Workload


def policies() -> list[Json]:
    ownerless = " && ".join(
        f"({each} == null || !has({each}.metadata.ownerReferences)"
        f" && !{each}.metadata.?labels[?'{kueue.JOB_UID}'].hasValue())"
        for each in ("object", "oldObject")
    )
    kept = ("labels", "annotations", "finalizers", "ownerReferences")
    only_active = [
        "oldObject != null",
        *(unchanged(f"metadata.?{field}") for field in kept),
        *(
            f"{each}.spec.all(field, field == 'active' || {unchanged('spec[?field]')})"
            for each in ("object", "oldObject")
        ),
    ]
    return policy(
        "muster-workloads",
        on([Workload], "CREATE", "UPDATE"),
        f"!({IS_ADMIN} || {ownerless} && {may('create', Workload)})",
        {
            " && ".join(only_active): (
                "a Workload is muster's record of a job, and you may set only its spec.active;"
                " edit the job instead"
            )
        },
    )

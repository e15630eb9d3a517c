"""The names and labels that JobSet and the Job controller give to what they create."""

from muster.api.k8s.meta import Meta
from muster.core.lifecycle.state import ReplicaId
from muster.integrations.jobset.spec import JobSetSpec, ReplicatedJob

PREFIX = "jobset.sigs.k8s.io/"
JOBSET_NAME = f"{PREFIX}jobset-name"
REPLICATED_JOB_NAME = f"{PREFIX}replicatedjob-name"
JOB_INDEX = f"{PREFIX}job-index"
JOB_KEY = f"{PREFIX}job-key"
EXCLUSIVE_TOPOLOGY = "alpha.jobset.sigs.k8s.io/exclusive-topology"
NODE_SELECTOR_STRATEGY = "alpha.jobset.sigs.k8s.io/node-selector"


def job_name(jobset: str, replicated_job: str, job_index: int) -> str:
    return f"{jobset}-{replicated_job}-{job_index}"


def host_name(jobset: str, replicated_job: str, job_index: int, pod_index: int) -> str:
    """It is the pod's name too."""
    return f"{job_name(jobset, replicated_job, job_index)}-{pod_index}"


def subdomain(jobset: str, spec: JobSetSpec) -> str:
    return spec.network.subdomain or jobset


def claim_name(jobset: str, template: str) -> str:
    return f"{template}-{jobset}"


def coordinator(jobset: str, spec: JobSetSpec) -> str:
    """The coordinator's address. Empty if there is none."""
    if (chosen := spec.coordinator) is None:
        return ""
    host = host_name(jobset, chosen.replicated_job, chosen.job_index, chosen.pod_index)
    return f"{host}.{subdomain(jobset, spec)}"


def indexes(spec: JobSetSpec, replica: ReplicaId) -> tuple[int, int]:
    """The index of a pod's Job, and its own in that. Ranks count through Job after Job."""
    replicated = spec.replicated_job(replica.role)
    return divmod(replica.rank, max(replicated.job.size, 1) if replicated else 1)


def placement(meta: Meta, replicated: ReplicatedJob) -> dict[str, str]:
    """The annotations of exclusive placement that hold for a replicated job."""
    found: dict[str, str] = {}
    for annotations in (meta.annotations, replicated.template.metadata.annotations):
        if EXCLUSIVE_TOPOLOGY in annotations:
            both = (EXCLUSIVE_TOPOLOGY, NODE_SELECTOR_STRATEGY)
            found |= {key: annotations[key] for key in both if key in annotations}
    return found

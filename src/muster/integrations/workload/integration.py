"""Kueue's API: the queues, and the Workload that every job gets. Also any job's kept logs."""

from muster.api.installation.rules import allow
from muster.api.kueue import constants as kueue
from muster.api.kueue import queues
from muster.api.kueue.admission_checks import AdmissionCheck
from muster.api.kueue.provisioning_config import ProvisioningRequestConfig
from muster.api.kueue.queues import ClusterQueue, Cohort, LocalQueue
from muster.api.kueue.topology import Topology
from muster.api.kueue.workload import Workload
from muster.api.logs.kept_log import KeptLog
from muster.integrations.integration import Incumbent, Integration
from muster.integrations.workload.policies import policies
from muster.integrations.workload.webhook import KEEP_STATUS

_KINDS = (
    queues.ResourceFlavor,
    ClusterQueue,
    LocalQueue,
    Cohort,
    queues.WorkloadPriorityClass,
    AdmissionCheck,
    ProvisioningRequestConfig,
    Topology,
    Workload,
)

KUEUE = Incumbent(
    "Kueue",
    kueue.GROUP,
    _KINDS,
    images="kueue",
    webhooks=r"[mv](clusterqueue|resourceflavor|workload)\.kb\.io",
    leases=r"\w+\.kueue\.x-k8s\.io",
)

INTEGRATION = Integration(
    crds=(*_KINDS, KeptLog),
    finalizers={Workload: kueue.FINALIZER, ClusterQueue: kueue.FINALIZER},
    controller_rules=[
        # Muster creates and deletes a Workload with each job.
        *allow("create patch delete", Workload),
        # To write admissions, and each queue's usage.
        *allow("patch", Workload, ClusterQueue, LocalQueue, Cohort, part="status"),
        # For the checks that muster itself runs.
        *allow("patch", AdmissionCheck, part="status"),
        # To put a finalizer on a queue that is in use.
        *allow("patch", ClusterQueue),
    ],
    user_rules=allow("patch", Workload),  # to hold and resume
    policies=policies(),
    webhooks=[KEEP_STATUS],
    incumbent=KUEUE,
)

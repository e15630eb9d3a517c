"""How large a job may be. docs/limits.md states the same figures.

Each is well above what people run. Together they bound the time and memory that one job can cost.
"""

from muster.api.errors import BadField

KIB, MIB = 2**10, 2**20

# For one pod template.
MOST_CONTAINERS = 256
MOST_RESOURCES = 256
MOST_VOLUMES = 1024
LONGEST_RESOURCE_NAME = 317  # as in Kubernetes: a domain, a slash and a name
# For all the templates of a job together.
MOST_NODE_CONSTRAINTS = 1024  # of each sort; every one is checked against every node
MOST_POD_CONDITIONS = 256  # every one is checked against every pod of the cluster
# The Workload holds the templates, and with its status must stay within etcd's 1.5 MiB.
MOST_TEMPLATE_BYTES = MIB
# For the pods that a job has at once.
MOST_PODS_AT_ONCE = 150_000  # what Kubernetes supports in a whole cluster
MOST_BYTES_OF_ONE_POD = MIB
MOST_BYTES_OF_ALL_PODS = 256 * MIB
# For sweeps and chains.
MOST_MEMBERS = 10_000  # of one array
MOST_DEPENDENCIES = 1000  # of one job; a whole array counts as one
MOST_STEPS = 500  # of a JobFlow, whose status has about 1 KiB for each
MOST_RESTARTS = 1000  # by `muster/retries`, and by `muster/requeue-on-timeout`

SMALLER_TEMPLATE = "move scripts and data to a ConfigMap, a volume or the image"
LONGEST_OWNER_CHAIN = 6  # how many owners above a pod are followed; they can form a circle


def require_at_most(most: int, count: int, subject: str, what: str) -> None:
    if count > most:
        raise BadField(f"{subject} {count} {what}, and the limit is {most}; use fewer")


def require_size(most: int, size: int, subject: str, remedy: str = SMALLER_TEMPLATE) -> None:
    if size > most:
        raise BadField(f"{subject} more than {most // MIB} MiB, which is the limit; {remedy}")

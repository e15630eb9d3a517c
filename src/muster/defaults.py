"""The defaults of the controller's settings. Times are in seconds."""

_MINUTE, _HOUR = 60, 3600

# Starting and stopping.
PODS_READY_TIMEOUT = 30 * _MINUTE
BIND_TIMEOUT = 2 * _MINUTE
SCALE_UP_TIMEOUT = 15 * _MINUTE  # as long as the cluster autoscaler waits for a node
CHECK_TIMEOUT = 6 * _HOUR  # a cloud may take hours to find a gang of GPUs
FIRST_BACKOFF = _MINUTE
LONGEST_BACKOFF = _HOUR
OWNERLESS_EVICTION_TIMEOUT = _MINUTE
MAX_TERMINATION_GRACE_PERIOD = 10 * _MINUTE

# Recovery.
LOST_NODE_TIMEOUT = 30
BROKEN_MANIFEST_TIMEOUT = 5 * _MINUTE
MAX_DISRUPTIONS = 100  # a count
CRASH_LOOP_LIMIT = 6  # a count, which is a batch Job's usual `backoffLimit`

# Planning.
RESERVE_AFTER = 10 * _MINUTE
MIN_RUN_TIME = 0
ASSUMED_RUN_TIME = 12 * _HOUR

# Admission fair sharing.
USAGE_HALF_LIFE = 7 * 24 * _HOUR  # as in Slurm
USAGE_SAMPLING_INTERVAL = 5 * _MINUTE

# The history.
RETENTION = 365 * 24 * _HOUR

# Leader election.
LEASE_NAMESPACE = "kube-system"
LEASE_DURATION = 12

LINK_PORT = 8471  # on which `muster ui` opens the links that colleagues send

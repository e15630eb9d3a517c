# Two teams with 4 GPUs each. A team may borrow the quota that the other leaves idle, and takes its
# own back by preemption. See docs/queues.md.

# This flavor has no node labels, so it stands for every node.
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: any-node
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: research
spec:
  cohortName: lab # queues of one cohort lend each other quota
  namespaceSelector: {} # any namespace may use this queue
  preemption:
    reclaimWithinCohort: Any # preempt borrowers to take this queue's quota back
    withinClusterQueue: LowerPriority # a job may preempt this queue's jobs of lower priority
  resourceGroups:
    - coveredResources: [cpu, memory, nvidia.com/gpu]
      flavors:
        - name: any-node
          resources:
            - {name: cpu, nominalQuota: 32}
            - {name: memory, nominalQuota: 128Gi}
            - {name: nvidia.com/gpu, nominalQuota: 4}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: production
spec:
  cohortName: lab
  namespaceSelector: {}
  preemption:
    reclaimWithinCohort: Any
  resourceGroups:
    - coveredResources: [cpu, memory, nvidia.com/gpu]
      flavors:
        - name: any-node
          resources:
            - {name: cpu, nominalQuota: 32}
            - {name: memory, nominalQuota: 128Gi}
            # Production lends at most 2 GPUs, so it can always use the other 2 without preempting.
            - {name: nvidia.com/gpu, nominalQuota: 4, lendingLimit: 2}
---
# Jobs name a LocalQueue. These two go in the namespace in which you apply this file.
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: research
spec:
  clusterQueue: research
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: production
spec:
  clusterQueue: production

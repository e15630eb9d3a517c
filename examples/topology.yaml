# A Job whose four pods share one rack, with ranks 0 and 1 on one node and ranks 2 and 3 on one node.
# The nodes need the labels example.com/pool=training and example.com/rack. See docs/topology.md.
apiVersion: kueue.x-k8s.io/v1beta2
kind: Topology
metadata:
  name: racks
spec:
  levels: # widest first
    - nodeLabel: example.com/rack
    - nodeLabel: kubernetes.io/hostname
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: racked
spec:
  nodeLabels: {example.com/pool: training}
  topologyName: racks
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: racked
spec:
  namespaceSelector: {}
  resourceGroups:
    - coveredResources: [cpu]
      flavors:
        - name: racked
          resources: [{name: cpu, nominalQuota: 64}]
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: racked
spec:
  clusterQueue: racked
---
apiVersion: batch/v1
kind: Job
metadata:
  name: neighbours
  labels:
    kueue.x-k8s.io/queue-name: racked
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  template:
    metadata:
      annotations: # on the template, not on the Job
        kueue.x-k8s.io/podset-required-topology: example.com/rack
        kueue.x-k8s.io/podset-slice-required-topology: kubernetes.io/hostname
        kueue.x-k8s.io/podset-slice-size: "2"
    spec:
      restartPolicy: Never
      containers:
        - name: say
          image: python:3.12-slim
          command: [sh, -c, 'echo "rank $JOB_COMPLETION_INDEX is on $NODE"']
          env:
            - name: NODE
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
          resources:
            requests: {cpu: 500m}

# A priority class for `muster run --priority urgent`. It preempts in a ClusterQueue that allows it.
apiVersion: kueue.x-k8s.io/v1beta2
kind: WorkloadPriorityClass
metadata:
  name: urgent
value: 100

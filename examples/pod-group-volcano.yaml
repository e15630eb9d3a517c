# Two pods that start together, as an operator would create them for Volcano.
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata:
  name: pair
spec:
  minMember: 2
---
apiVersion: v1
kind: Pod
metadata:
  name: pair-0
  annotations:
    scheduling.k8s.io/group-name: pair
spec:
  schedulerName: volcano
  restartPolicy: Never
  containers:
    - name: main
      image: busybox
      command: [echo, "pod 0 of the pair"]
      resources:
        requests: {cpu: 100m}
---
apiVersion: v1
kind: Pod
metadata:
  name: pair-1
  annotations:
    scheduling.k8s.io/group-name: pair
spec:
  schedulerName: volcano
  restartPolicy: Never
  containers:
    - name: main
      image: busybox
      command: [echo, "pod 1 of the pair"]
      resources:
        requests: {cpu: 100m}

# Two pods that start together or not at all. Each says which group it is in, and how large that is.
apiVersion: v1
kind: Pod
metadata:
  name: rally-ping
  labels:
    kueue.x-k8s.io/queue-name: default
    kueue.x-k8s.io/pod-group-name: rally
  annotations:
    kueue.x-k8s.io/pod-group-total-count: "2"
spec:
  restartPolicy: Never
  containers:
    - name: main
      image: busybox
      command: [echo, ping]
      resources:
        requests: {cpu: 100m}
---
apiVersion: v1
kind: Pod
metadata:
  name: rally-pong
  labels:
    kueue.x-k8s.io/queue-name: default
    kueue.x-k8s.io/pod-group-name: rally
  annotations:
    kueue.x-k8s.io/pod-group-total-count: "2"
spec:
  restartPolicy: Never
  containers:
    - name: main
      image: busybox
      command: [echo, pong]
      resources:
        requests: {cpu: 100m}

# Two pods with two GPUs each, through Dynamic Resource Allocation. See docs/devices.md.

# Kubernetes makes a claim from this template for each pod, and deletes it with the pod.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: two-gpus
spec:
  spec:
    devices:
      requests:
        - name: gpus
          exactly: {deviceClassName: gpu.nvidia.com, count: 2}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: claimed-gpus
  labels:
    kueue.x-k8s.io/queue-name: research
spec:
  parallelism: 2
  completions: 2
  template:
    spec:
      restartPolicy: Never
      resourceClaims:
        - {name: gpus, resourceClaimTemplateName: two-gpus}
      containers:
        - name: main
          image: ubuntu:24.04
          command: [nvidia-smi, --list-gpus]
          resources:
            requests: {cpu: 1, memory: 1Gi}
            claims:
              - name: gpus

# A RayJob in a queue. KubeRay's operator must be installed: see docs/ray.md.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: count-cpus
  labels:
    kueue.x-k8s.io/queue-name: default
spec:
  entrypoint: python -c "import ray; ray.init(); print(ray.cluster_resources())"
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    headGroupSpec:
      rayStartParams: {}
      template:
        spec:
          containers:
            - name: ray
              image: rayproject/ray:2.46.0
              resources:
                requests: {cpu: 1, memory: 4Gi}
    workerGroupSpecs:
      - groupName: workers
        replicas: 2
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: ray
                image: rayproject/ray:2.46.0
                resources:
                  requests: {cpu: 1, memory: 2Gi}

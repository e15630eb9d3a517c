# Two small servers. The label on the Deployment puts each of their pods in a LocalQueue.
#   kubectl apply -f examples/serving.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: embedder
  labels:
    kueue.x-k8s.io/queue-name: default
spec:
  replicas: 2
  strategy:
    rollingUpdate:
      maxUnavailable: 1  # so that an update needs no spare quota
  selector:
    matchLabels: {app: embedder}
  template:
    metadata:
      labels: {app: embedder}
    spec:
      containers:
        - name: server
          image: python:3.12-slim
          command: [python3, -c, "import signal; print('ready'); signal.pause()"]
          resources:
            requests:
              cpu: 100m
              memory: 64Mi

# An ordinary batch Job, whose two pods count primes. Its one label puts it in a LocalQueue.
#   muster run --local -f examples/job.yaml
apiVersion: batch/v1
kind: Job
metadata:
  generateName: primes-
  labels:
    kueue.x-k8s.io/queue-name: default
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: count
          image: python:3.12-slim
          command:
            - python3
            - -c
            - |
              import math, os
              start = int(os.environ["JOB_COMPLETION_INDEX"]) * 50_000
              numbers = range(max(start, 2), start + 50_000)
              primes = sum(all(n % d for d in range(2, math.isqrt(n) + 1)) for n in numbers)
              print(f"{primes} primes from {start} to {start + 50_000}")
          resources:
            requests:
              cpu: 500m
              memory: 64Mi

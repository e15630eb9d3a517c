# A Volcano Job, in which two workers each send a part of a sum to a leader.
#   muster run --local -f examples/volcano-job.yaml
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  generateName: sum-
spec:
  schedulerName: volcano
  queue: default
  minAvailable: 3 # all three pods start together, or none does
  plugins:
    env: [] # sets VC_TASK_INDEX
    svc: [] # gives the pods DNS names, and sets VC_LEADER_HOSTS and VC_WORKER_NUM
  policies:
    - event: PodFailed
      action: RestartJob
  tasks:
    - name: leader
      replicas: 1
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: main
              image: python:3.12-slim
              command:
                - python3
                - -c
                - |
                  import os, socket
                  server = socket.create_server((os.environ["VC_LEADER_HOSTS"], 23456))
                  workers = range(int(os.environ["VC_WORKER_NUM"]))
                  parts = [int(server.accept()[0].makefile().read()) for _ in workers]
                  print(f"the numbers below a million add up to {sum(parts)}")
              resources:
                requests:
                  cpu: 100m
    - name: worker
      replicas: 2
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: main
              image: python:3.12-slim
              command:
                - python3
                - -c
                - |
                  import os, socket, time
                  index, count = int(os.environ["VC_TASK_INDEX"]), int(os.environ["VC_WORKER_NUM"])
                  part = sum(range(index, 1_000_000, count))
                  while True:
                      try:
                          leader = socket.create_connection((os.environ["VC_LEADER_HOSTS"], 23456))
                          break
                      except OSError:  # the leader is not listening yet
                          time.sleep(0.2)
                  leader.sendall(str(part).encode())
                  print(f"sent {part}")
              resources:
                requests:
                  cpu: 100m

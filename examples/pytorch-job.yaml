# A PyTorchJob: muster run --local -f examples/pytorch-job.yaml
# Each rank says what it was told. A real job would have `command: [torchrun, train.py]`.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  generateName: ranks-
spec:
  runPolicy:
    backoffLimit: 2 # for the program's faults; a lost machine spends none
  pytorchReplicaSpecs:
    Master:
      replicas: 1
      restartPolicy: ExitCode
      template: &pod
        spec:
          containers:
            - name: pytorch
              image: busybox:1.37
              command: [sh, -c]
              args:
                - echo "rank $RANK of $WORLD_SIZE, attempt $MUSTER_ATTEMPT, port $MASTER_PORT"
              resources:
                requests:
                  cpu: 100m
    Worker:
      replicas: 2
      restartPolicy: ExitCode
      template: *pod

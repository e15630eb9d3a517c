# A PyTorchJob, whose three ranks print the environment variables that muster gives them.
# A real job would have `command: [torchrun, train.py]`.
#   muster run --local -f examples/pytorch-job.yaml
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  generateName: ranks-
spec:
  runPolicy:
    backoffLimit: 2 # the most retries; a lost machine uses none
  pytorchReplicaSpecs:
    Master:
      replicas: 1
      # All ranks start again if a signal kills a rank, or a worker of its torchrun. If the program
      # exits with an error of its own, the job fails.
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

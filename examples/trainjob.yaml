# A TrainJob of two nodes, on the built-in runtime for PyTorch. A real one would run `torchrun`,
# which reads these variables.
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata:
  name: ranks
spec:
  runtimeRef:
    name: torch-distributed
  trainer:
    numNodes: 2
    image: busybox
    command: [sh, -c, 'echo "node $PET_NODE_RANK of $PET_NNODES meets at $PET_MASTER_ADDR"']
    resourcesPerNode:
      requests: {cpu: 100m}

# Written by charts/generate.py. Edit the Python source instead.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: trainingruntimes.trainer.kubeflow.org
  labels:
    app.kubernetes.io/managed-by: muster
spec:
  group: trainer.kubeflow.org
  scope: Namespaced
  names:
    kind: TrainingRuntime
    plural: trainingruntimes
    categories:
    - muster
  versions:
  - name: v1alpha1
    storage: true
    served: true
    schema:
      openAPIV3Schema:
        type: object
        x-kubernetes-preserve-unknown-fields: true
        properties:
          spec:
            type: object
            x-kubernetes-preserve-unknown-fields: true
            properties:
              mlPolicy:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  numNodes:
                    type: integer
                    minimum: 1
                    maximum: 2147483647
                  torch:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      envInjection:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          targets:
                            type: array
                            items:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                              properties:
                                jobName:
                                  type: string
                                  minLength: 1
                                  maxLength: 253
                                containerNames:
                                  type: array
                                  items:
                                    type: string
                              required:
                              - jobName
                  mpi:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      numProcPerNode:
                        type: integer
                        minimum: 1
                        maximum: 2147483647
                        default: 1
                      mpiImplementation:
                        type: string
                        enum:
                        - ''
                        - OpenMPI
                        default: OpenMPI
                      sshAuthMountPath:
                        type: string
                        default: /root/.ssh
                      runLauncherAsNode:
                        type: boolean
                  jax:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties: {}
                  xgboost:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties: {}
                  flux:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-validations:
                - rule: '(has(self.torch) ? 1 : 0) + (has(self.mpi) ? 1 : 0) + (has(self.jax) ? 1 : 0) + (has(self.xgboost) ? 1 : 0) + (has(self.flux) ? 1 : 0) <= 1'
                  message: set only one of torch, mpi, jax, xgboost, flux
              podGroupPolicy:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  coscheduling:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties: {}
                  volcano:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      networkTopology:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          mode:
                            type: string
                            enum:
                            - hard
                            - soft
                            default: hard
                          highestTierAllowed:
                            type: integer
                            minimum: 0
                            maximum: 2147483647
                          highestTierName:
                            type: string
                            maxLength: 253
                        x-kubernetes-validations:
                        - rule: '!has(self.highestTierAllowed) || self.?highestTierName.orValue('''') == '''''
                          message: give highestTierAllowed or highestTierName, and not both
              template:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  metadata:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      labels:
                        type: object
                        additionalProperties:
                          type: string
                      annotations:
                        type: object
                        additionalProperties:
                          type: string
                  spec:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
          metadata:
            type: object
          runBy:
            type: string
            default: muster
  - name: muster
    storage: false
    served: true
    schema:
      openAPIV3Schema:
        type: object
        x-kubernetes-preserve-unknown-fields: true
        properties:
          spec:
            type: object
            x-kubernetes-preserve-unknown-fields: true
            properties:
              mlPolicy:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  numNodes:
                    type: integer
                    minimum: 1
                    maximum: 2147483647
                  torch:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      envInjection:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          targets:
                            type: array
                            items:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                              properties:
                                jobName:
                                  type: string
                                  minLength: 1
                                  maxLength: 253
                                containerNames:
                                  type: array
                                  items:
                                    type: string
                              required:
                              - jobName
                  mpi:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      numProcPerNode:
                        type: integer
                        minimum: 1
                        maximum: 2147483647
                        default: 1
                      mpiImplementation:
                        type: string
                        enum:
                        - ''
                        - OpenMPI
                        default: OpenMPI
                      sshAuthMountPath:
                        type: string
                        default: /root/.ssh
                      runLauncherAsNode:
                        type: boolean
                  jax:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties: {}
                  xgboost:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties: {}
                  flux:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-validations:
                - rule: '(has(self.torch) ? 1 : 0) + (has(self.mpi) ? 1 : 0) + (has(self.jax) ? 1 : 0) + (has(self.xgboost) ? 1 : 0) + (has(self.flux) ? 1 : 0) <= 1'
                  message: set only one of torch, mpi, jax, xgboost, flux
              podGroupPolicy:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  coscheduling:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties: {}
                  volcano:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      networkTopology:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          mode:
                            type: string
                            enum:
                            - hard
                            - soft
                            default: hard
                          highestTierAllowed:
                            type: integer
                            minimum: 0
                            maximum: 2147483647
                          highestTierName:
                            type: string
                            maxLength: 253
                        x-kubernetes-validations:
                        - rule: '!has(self.highestTierAllowed) || self.?highestTierName.orValue('''') == '''''
                          message: give highestTierAllowed or highestTierName, and not both
              template:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  metadata:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      labels:
                        type: object
                        additionalProperties:
                          type: string
                      annotations:
                        type: object
                        additionalProperties:
                          type: string
                  spec:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
          metadata:
            type: object
          runBy:
            type: string
            default: muster

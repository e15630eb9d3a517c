# Written by charts/generate.py. Edit the Python source instead.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: podgroups.scheduling.volcano.sh
  labels:
    app.kubernetes.io/managed-by: muster
spec:
  group: scheduling.volcano.sh
  scope: Namespaced
  names:
    kind: PodGroup
    plural: podgroups
    shortNames:
    - pg
    - podgroup-v1beta1
    categories:
    - muster
  versions:
  - name: v1beta1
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
              minMember:
                type: integer
              minTaskMember:
                type: object
                additionalProperties:
                  type: integer
              minResources:
                type: object
                additionalProperties:
                  x-kubernetes-int-or-string: true
                  anyOf:
                  - type: integer
                  - type: string
                  pattern: ^\+?([0-9]{1,400}(?:\.[0-9]{0,400})?|\.[0-9]{1,400})([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,19})?$
                  minimum: 0
              queue:
                type: string
                default: default
              priorityClassName:
                type: string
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
              subGroupPolicy:
                type: array
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    name:
                      type: string
                    subGroupSize:
                      type: integer
                      minimum: 1
                      maximum: 2147483647
                      default: 1
                    minSubGroups:
                      type: integer
                      minimum: 0
                      maximum: 2147483647
                    labelSelector:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        matchLabels:
                          type: object
                          additionalProperties:
                            type: string
                        matchExpressions:
                          type: array
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                            properties:
                              key:
                                type: string
                              operator:
                                type: string
                                enum:
                                - DoesNotExist
                                - Exists
                                - Gt
                                - In
                                - Lt
                                - NotIn
                              values:
                                type: array
                                items:
                                  type: string
                            required:
                            - key
                            - operator
                    matchLabelKeys:
                      type: array
                      items:
                        type: string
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
          status:
            type: object
            x-kubernetes-preserve-unknown-fields: true
            properties:
              phase:
                type: string
                enum:
                - Completed
                - Inqueue
                - Pending
                - Running
                - Unknown
              conditions:
                type: array
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    type:
                      type: string
                    status:
                      type: string
                    reason:
                      type: string
                    message:
                      type: string
                    lastTransitionTime:
                      type: string
                      format: date-time
                    observedGeneration:
                      type: integer
                  required:
                  - type
                  - status
              running:
                type: integer
              succeeded:
                type: integer
              failed:
                type: integer
          metadata:
            type: object
    additionalPrinterColumns:
    - name: Status
      jsonPath: .status.phase
      type: string
    - name: minMember
      jsonPath: .spec.minMember
      type: integer
    - name: Runnings
      jsonPath: .status.running
      type: integer
    - name: Age
      jsonPath: .metadata.creationTimestamp
      type: date
    - name: Queue
      jsonPath: .spec.queue
      type: string
      priority: 1

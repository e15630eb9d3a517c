# Written by charts/generate.py. Edit the Python source instead.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: localqueues.kueue.x-k8s.io
  labels:
    app.kubernetes.io/managed-by: muster
spec:
  group: kueue.x-k8s.io
  scope: Namespaced
  names:
    kind: LocalQueue
    plural: localqueues
    shortNames:
    - queue
    - queues
    - lq
    categories:
    - muster
  versions:
  - name: v1beta1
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
              clusterQueue:
                type: string
                maxLength: 253
                pattern: ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?)?$
                x-kubernetes-validations:
                - rule: self == oldSelf
                  message: it cannot change; make a new LocalQueue
              stopPolicy:
                type: string
                enum:
                - Hold
                - HoldAndDrain
                - None
                default: None
              fairSharing:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  weight:
                    x-kubernetes-int-or-string: true
                    anyOf:
                    - type: integer
                    - type: string
                    pattern: ^\+?([0-9]{1,400}(?:\.[0-9]{0,400})?|\.[0-9]{1,400})([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,19})?$
                    minimum: 0
                    default: 1
          status:
            type: object
            x-kubernetes-preserve-unknown-fields: true
            properties:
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
                  x-kubernetes-map-type: atomic
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - type
              pendingWorkloads:
                type: integer
              reservingWorkloads:
                type: integer
              admittedWorkloads:
                type: integer
              flavorsReservation:
                type: array
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    name:
                      type: string
                    resources:
                      type: array
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          name:
                            type: string
                          total:
                            x-kubernetes-int-or-string: true
                            anyOf:
                            - type: integer
                            - type: string
                            pattern: ^\+?([0-9]{1,400}(?:\.[0-9]{0,400})?|\.[0-9]{1,400})([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,19})?$
                            minimum: 0
                          borrowed:
                            x-kubernetes-int-or-string: true
                            anyOf:
                            - type: integer
                            - type: string
                            pattern: ^\+?([0-9]{1,400}(?:\.[0-9]{0,400})?|\.[0-9]{1,400})([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,19})?$
                            minimum: 0
                        required:
                        - name
                  required:
                  - name
              flavorsUsage:
                type: array
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    name:
                      type: string
                    resources:
                      type: array
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          name:
                            type: string
                          total:
                            x-kubernetes-int-or-string: true
                            anyOf:
                            - type: integer
                            - type: string
                            pattern: ^\+?([0-9]{1,400}(?:\.[0-9]{0,400})?|\.[0-9]{1,400})([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,19})?$
                            minimum: 0
                          borrowed:
                            x-kubernetes-int-or-string: true
                            anyOf:
                            - type: integer
                            - type: string
                            pattern: ^\+?([0-9]{1,400}(?:\.[0-9]{0,400})?|\.[0-9]{1,400})([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,19})?$
                            minimum: 0
                        required:
                        - name
                  required:
                  - name
              flavorUsage:
                type: array
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    name:
                      type: string
                    resources:
                      type: array
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          name:
                            type: string
                          total:
                            x-kubernetes-int-or-string: true
                            anyOf:
                            - type: integer
                            - type: string
                            pattern: ^\+?([0-9]{1,400}(?:\.[0-9]{0,400})?|\.[0-9]{1,400})([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,19})?$
                            minimum: 0
                          borrowed:
                            x-kubernetes-int-or-string: true
                            anyOf:
                            - type: integer
                            - type: string
                            pattern: ^\+?([0-9]{1,400}(?:\.[0-9]{0,400})?|\.[0-9]{1,400})([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,19})?$
                            minimum: 0
                        required:
                        - name
                  required:
                  - name
              fairSharing:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  weightedShare:
                    type: integer
                  admissionFairSharingStatus:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      consumedResources:
                        type: object
                        additionalProperties:
                          x-kubernetes-int-or-string: true
                          anyOf:
                          - type: integer
                          - type: string
                          pattern: ^\+?([0-9]{1,400}(?:\.[0-9]{0,400})?|\.[0-9]{1,400})([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,19})?$
                          minimum: 0
                      lastUpdate:
                        type: string
                        format: date-time
                    required:
                    - consumedResources
                    - lastUpdate
                required:
                - weightedShare
              usageScale:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  weights:
                    type: object
                    additionalProperties:
                      type: number
                  dominant:
                    type: boolean
                  entryPenalty:
                    type: number
                required:
                - weights
                - dominant
                - entryPenalty
          metadata:
            type: object
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: ClusterQueue
      jsonPath: .spec.clusterQueue
      type: string
    - name: Pending Workloads
      jsonPath: .status.pendingWorkloads
      type: integer
    - name: Admitted Workloads
      jsonPath: .status.admittedWorkloads
      type: integer
  - name: v1beta2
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
              clusterQueue:
                type: string
                maxLength: 253
                pattern: ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?)?$
                x-kubernetes-validations:
                - rule: self == oldSelf
                  message: it cannot change; make a new LocalQueue
              stopPolicy:
                type: string
                enum:
                - Hold
                - HoldAndDrain
                - None
                default: None
              fairSharing:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  weight:
                    x-kubernetes-int-or-string: true
                    anyOf:
                    - type: integer
                    - type: string
                    pattern: ^\+?([0-9]{1,400}(?:\.[0-9]{0,400})?|\.[0-9]{1,400})([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,19})?$
                    minimum: 0
                    default: 1
          status:
            type: object
            x-kubernetes-preserve-unknown-fields: true
            properties:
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
                  x-kubernetes-map-type: atomic
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - type
              pendingWorkloads:
                type: integer
              reservingWorkloads:
                type: integer
              admittedWorkloads:
                type: integer
              flavorsReservation:
                type: array
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    name:
                      type: string
                    resources:
                      type: array
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          name:
                            type: string
                          total:
                            x-kubernetes-int-or-string: true
                            anyOf:
                            - type: integer
                            - type: string
                            pattern: ^\+?([0-9]{1,400}(?:\.[0-9]{0,400})?|\.[0-9]{1,400})([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,19})?$
                            minimum: 0
                          borrowed:
                            x-kubernetes-int-or-string: true
                            anyOf:
                            - type: integer
                            - type: string
                            pattern: ^\+?([0-9]{1,400}(?:\.[0-9]{0,400})?|\.[0-9]{1,400})([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,19})?$
                            minimum: 0
                        required:
                        - name
                  required:
                  - name
              flavorsUsage:
                type: array
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    name:
                      type: string
                    resources:
                      type: array
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          name:
                            type: string
                          total:
                            x-kubernetes-int-or-string: true
                            anyOf:
                            - type: integer
                            - type: string
                            pattern: ^\+?([0-9]{1,400}(?:\.[0-9]{0,400})?|\.[0-9]{1,400})([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,19})?$
                            minimum: 0
                          borrowed:
                            x-kubernetes-int-or-string: true
                            anyOf:
                            - type: integer
                            - type: string
                            pattern: ^\+?([0-9]{1,400}(?:\.[0-9]{0,400})?|\.[0-9]{1,400})([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,19})?$
                            minimum: 0
                        required:
                        - name
                  required:
                  - name
              flavorUsage:
                type: array
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    name:
                      type: string
                    resources:
                      type: array
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          name:
                            type: string
                          total:
                            x-kubernetes-int-or-string: true
                            anyOf:
                            - type: integer
                            - type: string
                            pattern: ^\+?([0-9]{1,400}(?:\.[0-9]{0,400})?|\.[0-9]{1,400})([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,19})?$
                            minimum: 0
                          borrowed:
                            x-kubernetes-int-or-string: true
                            anyOf:
                            - type: integer
                            - type: string
                            pattern: ^\+?([0-9]{1,400}(?:\.[0-9]{0,400})?|\.[0-9]{1,400})([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,19})?$
                            minimum: 0
                        required:
                        - name
                  required:
                  - name
              fairSharing:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  weightedShare:
                    type: integer
                  admissionFairSharingStatus:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      consumedResources:
                        type: object
                        additionalProperties:
                          x-kubernetes-int-or-string: true
                          anyOf:
                          - type: integer
                          - type: string
                          pattern: ^\+?([0-9]{1,400}(?:\.[0-9]{0,400})?|\.[0-9]{1,400})([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,19})?$
                          minimum: 0
                      lastUpdate:
                        type: string
                        format: date-time
                    required:
                    - consumedResources
                    - lastUpdate
                required:
                - weightedShare
              usageScale:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  weights:
                    type: object
                    additionalProperties:
                      type: number
                  dominant:
                    type: boolean
                  entryPenalty:
                    type: number
                required:
                - weights
                - dominant
                - entryPenalty
          metadata:
            type: object
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: ClusterQueue
      jsonPath: .spec.clusterQueue
      type: string
    - name: Pending Workloads
      jsonPath: .status.pendingWorkloads
      type: integer
    - name: Admitted Workloads
      jsonPath: .status.admittedWorkloads
      type: integer

# Written by charts/generate.py. Edit the Python source instead.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: cronjobs.batch.volcano.sh
  labels:
    app.kubernetes.io/managed-by: muster
spec:
  group: batch.volcano.sh
  scope: Namespaced
  names:
    kind: CronJob
    plural: cronjobs
    shortNames:
    - cronvcjob
    - cronvj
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
          metadata:
            type: object
          status:
            type: object
            x-kubernetes-preserve-unknown-fields: true
            properties:
              active:
                type: array
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    apiVersion:
                      type: string
                    kind:
                      type: string
                    namespace:
                      type: string
                    name:
                      type: string
                    uid:
                      type: string
              lastScheduleTime:
                type: string
                format: date-time
              lastSuccessfulTime:
                type: string
                format: date-time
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
          spec:
            type: object
            x-kubernetes-preserve-unknown-fields: true
            properties:
              schedule:
                type: string
                maxLength: 1000
              jobTemplate:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  spec:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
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
                required:
                - spec
              timeZone:
                type: string
                maxLength: 253
              startingDeadlineSeconds:
                type: integer
                minimum: 0
              concurrencyPolicy:
                type: string
                enum:
                - Allow
                - Forbid
                - Replace
                default: Allow
              suspend:
                type: boolean
              successfulJobsHistoryLimit:
                type: integer
                minimum: 0
                maximum: 2147483647
                default: 3
              failedJobsHistoryLimit:
                type: integer
                minimum: 0
                maximum: 2147483647
                default: 1
            required:
            - schedule
            - jobTemplate
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Schedule
      jsonPath: .spec.schedule
      type: string
    - name: Status
      jsonPath: .status.conditions[?(@.type=="Ready")].reason
      type: string
    - name: Last schedule
      jsonPath: .status.lastScheduleTime
      type: date
    - name: Age
      jsonPath: .metadata.creationTimestamp
      type: date
    - name: Message
      jsonPath: .status.conditions[?(@.type=="Ready")].message
      type: string
      priority: 1

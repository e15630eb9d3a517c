# Written by charts/generate.py. Edit the Python source instead.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: jobflows.flow.volcano.sh
  labels:
    app.kubernetes.io/managed-by: muster
spec:
  group: flow.volcano.sh
  scope: Namespaced
  names:
    kind: JobFlow
    plural: jobflows
    shortNames:
    - jf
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
              pendingJobs:
                type: array
                items:
                  type: string
              runningJobs:
                type: array
                items:
                  type: string
              failedJobs:
                type: array
                items:
                  type: string
              completedJobs:
                type: array
                items:
                  type: string
              terminatedJobs:
                type: array
                items:
                  type: string
              unKnowJobs:
                type: array
                items:
                  type: string
              jobStatusList:
                type: array
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    name:
                      type: string
                    state:
                      type: string
                    startTimestamp:
                      type: string
                      format: date-time
                    endTimestamp:
                      type: string
                      format: date-time
                    restartCount:
                      type: integer
                    runningHistories:
                      type: array
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          state:
                            type: string
                          startTimestamp:
                            type: string
                            format: date-time
                          endTimestamp:
                            type: string
                            format: date-time
              conditions:
                type: object
                additionalProperties:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    phase:
                      type: string
                    createTime:
                      type: string
                      format: date-time
                    runningDuration:
                      type: string
                    taskStatusCount:
                      type: object
                      additionalProperties:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          phase:
                            type: object
                            additionalProperties:
                              type: integer
              state:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  phase:
                    type: string
                  reason:
                    type: string
                  message:
                    type: string
              ignoredFields:
                type: array
                items:
                  type: string
          spec:
            type: object
            x-kubernetes-preserve-unknown-fields: true
            properties:
              flows:
                type: array
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    name:
                      type: string
                      maxLength: 253
                    dependsOn:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        targets:
                          type: array
                          items:
                            type: string
                            maxLength: 253
                          maxItems: 500
                    patch:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        jobSpec:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        spec:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                  required:
                  - name
                maxItems: 500
              jobRetainPolicy:
                type: string
                enum:
                - delete
                - retain
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Status
      jsonPath: .status.state.phase
      type: string
    - name: Age
      jsonPath: .metadata.creationTimestamp
      type: date
    - name: Message
      jsonPath: .status.state.message
      type: string

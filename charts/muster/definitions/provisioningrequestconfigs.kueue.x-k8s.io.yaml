# Written by charts/generate.py. Edit the Python source instead.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: provisioningrequestconfigs.kueue.x-k8s.io
  labels:
    app.kubernetes.io/managed-by: muster
spec:
  group: kueue.x-k8s.io
  scope: Cluster
  names:
    kind: ProvisioningRequestConfig
    plural: provisioningrequestconfigs
    shortNames:
    - prc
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
              provisioningClassName:
                type: string
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
              parameters:
                type: object
                additionalProperties:
                  type: string
                  maxLength: 255
                maxProperties: 100
              managedResources:
                type: array
                items:
                  type: string
                  minLength: 1
                  maxLength: 317
                maxItems: 100
                x-kubernetes-list-type: set
              retryStrategy:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  backoffLimitCount:
                    type: integer
                    minimum: 0
                    maximum: 2147483647
                    default: 3
                  backoffBaseSeconds:
                    type: integer
                    minimum: 0
                    maximum: 2147483647
                    default: 60
                  backoffMaxSeconds:
                    type: integer
                    minimum: 0
                    maximum: 2147483647
                    default: 1800
                default: {}
              podSetUpdates:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  nodeSelector:
                    type: array
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        key:
                          type: string
                          maxLength: 317
                          pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]$
                        valueFromProvisioningClassDetail:
                          type: string
                          minLength: 1
                          maxLength: 32768
                      required:
                      - key
                      - valueFromProvisioningClassDetail
                    maxItems: 8
                    x-kubernetes-list-type: map
                    x-kubernetes-list-map-keys:
                    - key
              podSetMergePolicy:
                type: string
                enum:
                - IdenticalPodTemplates
                - IdenticalWorkloadSchedulingRequirements
            x-kubernetes-validations:
            - rule: has(self.provisioningClassName)
              message: provisioningClassName is required
          metadata:
            type: object
        x-kubernetes-validations:
        - rule: has(self.spec)
          message: spec.provisioningClassName is required
    additionalPrinterColumns:
    - name: Class
      jsonPath: .spec.provisioningClassName
      type: string
    - name: Age
      jsonPath: .metadata.creationTimestamp
      type: date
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
              provisioningClassName:
                type: string
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
              parameters:
                type: object
                additionalProperties:
                  type: string
                  maxLength: 255
                maxProperties: 100
              managedResources:
                type: array
                items:
                  type: string
                  minLength: 1
                  maxLength: 317
                maxItems: 100
                x-kubernetes-list-type: set
              retryStrategy:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  backoffLimitCount:
                    type: integer
                    minimum: 0
                    maximum: 2147483647
                    default: 3
                  backoffBaseSeconds:
                    type: integer
                    minimum: 0
                    maximum: 2147483647
                    default: 60
                  backoffMaxSeconds:
                    type: integer
                    minimum: 0
                    maximum: 2147483647
                    default: 1800
                default: {}
              podSetUpdates:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  nodeSelector:
                    type: array
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        key:
                          type: string
                          maxLength: 317
                          pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]$
                        valueFromProvisioningClassDetail:
                          type: string
                          minLength: 1
                          maxLength: 32768
                      required:
                      - key
                      - valueFromProvisioningClassDetail
                    maxItems: 8
                    x-kubernetes-list-type: map
                    x-kubernetes-list-map-keys:
                    - key
              podSetMergePolicy:
                type: string
                enum:
                - IdenticalPodTemplates
                - IdenticalWorkloadSchedulingRequirements
            x-kubernetes-validations:
            - rule: has(self.provisioningClassName)
              message: provisioningClassName is required
          metadata:
            type: object
        x-kubernetes-validations:
        - rule: has(self.spec)
          message: spec.provisioningClassName is required
    additionalPrinterColumns:
    - name: Class
      jsonPath: .spec.provisioningClassName
      type: string
    - name: Age
      jsonPath: .metadata.creationTimestamp
      type: date

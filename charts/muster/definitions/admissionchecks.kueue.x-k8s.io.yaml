# Written by charts/generate.py. Edit the Python source instead.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: admissionchecks.kueue.x-k8s.io
  labels:
    app.kubernetes.io/managed-by: muster
spec:
  group: kueue.x-k8s.io
  scope: Cluster
  names:
    kind: AdmissionCheck
    plural: admissionchecks
    shortNames:
    - ac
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
              controllerName:
                type: string
                minLength: 1
                maxLength: 253
                x-kubernetes-validations:
                - rule: self == oldSelf
                  message: it cannot change; make a new AdmissionCheck
              parameters:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  apiGroup:
                    type: string
                    minLength: 1
                    maxLength: 253
                  kind:
                    type: string
                    minLength: 1
                    maxLength: 253
                  name:
                    type: string
                    minLength: 1
                    maxLength: 253
                required:
                - apiGroup
                - kind
                - name
            x-kubernetes-validations:
            - rule: has(self.controllerName)
              message: controllerName is required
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
          metadata:
            type: object
        x-kubernetes-validations:
        - rule: has(self.spec)
          message: spec.controllerName is required
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Controller
      jsonPath: .spec.controllerName
      type: string
    - name: Active
      jsonPath: .status.conditions[?(@.type=='Active')].status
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
              controllerName:
                type: string
                minLength: 1
                maxLength: 253
                x-kubernetes-validations:
                - rule: self == oldSelf
                  message: it cannot change; make a new AdmissionCheck
              parameters:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  apiGroup:
                    type: string
                    minLength: 1
                    maxLength: 253
                  kind:
                    type: string
                    minLength: 1
                    maxLength: 253
                  name:
                    type: string
                    minLength: 1
                    maxLength: 253
                required:
                - apiGroup
                - kind
                - name
            x-kubernetes-validations:
            - rule: has(self.controllerName)
              message: controllerName is required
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
          metadata:
            type: object
        x-kubernetes-validations:
        - rule: has(self.spec)
          message: spec.controllerName is required
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Controller
      jsonPath: .spec.controllerName
      type: string
    - name: Active
      jsonPath: .status.conditions[?(@.type=='Active')].status
      type: string
    - name: Age
      jsonPath: .metadata.creationTimestamp
      type: date

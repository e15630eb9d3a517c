# Written by charts/generate.py. Edit the Python source instead.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: queues.scheduling.volcano.sh
  labels:
    app.kubernetes.io/managed-by: muster
spec:
  group: scheduling.volcano.sh
  scope: Cluster
  names:
    kind: Queue
    plural: queues
    shortNames:
    - q
    - queue-v1beta1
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
              weight:
                type: integer
                minimum: 1
                maximum: 65535
                default: 1
              capability:
                type: object
                additionalProperties:
                  x-kubernetes-int-or-string: true
                  anyOf:
                  - type: integer
                  - type: string
                  pattern: ^\+?([0-9]{1,400}(?:\.[0-9]{0,400})?|\.[0-9]{1,400})([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,19})?$
                  minimum: 0
                  maxLength: 64
                maxProperties: 128
              deserved:
                type: object
                additionalProperties:
                  x-kubernetes-int-or-string: true
                  anyOf:
                  - type: integer
                  - type: string
                  pattern: ^\+?([0-9]{1,400}(?:\.[0-9]{0,400})?|\.[0-9]{1,400})([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,19})?$
                  minimum: 0
                  maxLength: 64
                maxProperties: 128
              guarantee:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  resource:
                    type: object
                    additionalProperties:
                      x-kubernetes-int-or-string: true
                      anyOf:
                      - type: integer
                      - type: string
                      pattern: ^\+?([0-9]{1,400}(?:\.[0-9]{0,400})?|\.[0-9]{1,400})([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,19})?$
                      minimum: 0
                      maxLength: 64
                    maxProperties: 128
              reclaimable:
                type: boolean
                default: true
              parent:
                type: string
                maxLength: 253
              dequeueStrategy:
                type: string
                enum:
                - fifo
                - traverse
                default: traverse
            x-kubernetes-validations:
            - rule: '!has(self.capability) || !self.?deserved.hasValue() || [''cpu'', ''memory'', ''pods'', ''nvidia.com/gpu'', ''amd.com/gpu'', ''huawei.com/Ascend910''].all(r, !(r in self.deserved) || !(r in self.capability) || !quantity(string(self.deserved[r])).isGreaterThan(quantity(string(self.capability[r]))))'
              message: deserved is above capability; lower it, or raise capability
            - rule: '!has(self.capability) || !self.?guarantee.resource.hasValue() || [''cpu'', ''memory'', ''pods'', ''nvidia.com/gpu'', ''amd.com/gpu'', ''huawei.com/Ascend910''].all(r, !(r in self.guarantee.resource) || !(r in self.capability) || !quantity(string(self.guarantee.resource[r])).isGreaterThan(quantity(string(self.capability[r]))))'
              message: guarantee.resource is above capability; lower it, or raise capability
          status:
            type: object
            x-kubernetes-preserve-unknown-fields: true
            properties:
              state:
                type: string
                enum:
                - Closed
                - Closing
                - Open
                - Unknown
                default: Open
              allocated:
                type: object
                additionalProperties:
                  x-kubernetes-int-or-string: true
                  anyOf:
                  - type: integer
                  - type: string
                  pattern: ^\+?([0-9]{1,400}(?:\.[0-9]{0,400})?|\.[0-9]{1,400})([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,19})?$
                  minimum: 0
              pending:
                type: integer
              inqueue:
                type: integer
              running:
                type: integer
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
              muster:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  closedBy:
                    type: string
                  lastOrder:
                    type: string
                  deviceResources:
                    type: object
                    additionalProperties:
                      type: string
          metadata:
            type: object
        x-kubernetes-validations:
        - rule: self.?spec.?parent.orValue('') in ['', 'root'] || !(self.metadata.name in [self.spec.parent, 'root'])
          message: a Queue cannot be its own parent, and root has none; change spec.parent
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Parent
      jsonPath: .spec.parent
      type: string
    - name: State
      jsonPath: .status.state
      type: string
    - name: Weight
      jsonPath: .spec.weight
      type: integer
    - name: Pending
      jsonPath: .status.pending
      type: integer
    - name: Running
      jsonPath: .status.running
      type: integer
    - name: Age
      jsonPath: .metadata.creationTimestamp
      type: date
    - name: Message
      jsonPath: .status.conditions[?(@.type=='Active')].message
      type: string
      priority: 1

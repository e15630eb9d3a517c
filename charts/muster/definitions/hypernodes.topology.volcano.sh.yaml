# Written by charts/generate.py. Edit the Python source instead.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: hypernodes.topology.volcano.sh
  labels:
    app.kubernetes.io/managed-by: muster
spec:
  group: topology.volcano.sh
  scope: Cluster
  names:
    kind: HyperNode
    plural: hypernodes
    shortNames:
    - hn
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
              members:
                type: array
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    type:
                      type: string
                      enum:
                      - HyperNode
                      - Node
                    selector:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        exactMatch:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                          properties:
                            name:
                              type: string
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                          required:
                          - name
                        regexMatch:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                          properties:
                            pattern:
                              type: string
                              minLength: 1
                          required:
                          - pattern
                        labelMatch:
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
                      x-kubernetes-validations:
                      - rule: '(has(self.exactMatch) ? 1 : 0) + (has(self.regexMatch) ? 1 : 0) + (has(self.labelMatch) ? 1 : 0) == 1'
                        message: give exactly one of exactMatch, regexMatch and labelMatch
                  required:
                  - type
                  - selector
                minItems: 1
                maxItems: 16384
              tier:
                type: integer
                minimum: 0
                maximum: 2147483647
              tierName:
                type: string
                maxLength: 253
            required:
            - members
          status:
            type: object
            x-kubernetes-preserve-unknown-fields: true
            properties:
              nodeCount:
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
          metadata:
            type: object
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Tier
      jsonPath: .spec.tier
      type: integer
    - name: TierName
      jsonPath: .spec.tierName
      type: string
    - name: NodeCount
      jsonPath: .status.nodeCount
      type: integer
    - name: Valid
      jsonPath: .status.conditions[?(@.type=='Valid')].status
      type: string
    - name: Age
      jsonPath: .metadata.creationTimestamp
      type: date
    - name: Message
      jsonPath: .status.conditions[?(@.type=='Valid')].message
      type: string
      priority: 1

# Written by charts/generate.py. Edit the Python source instead.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: cohorts.kueue.x-k8s.io
  labels:
    app.kubernetes.io/managed-by: muster
spec:
  group: kueue.x-k8s.io
  scope: Cluster
  names:
    kind: Cohort
    plural: cohorts
    shortNames:
    - co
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
              parentName:
                type: string
                maxLength: 253
                pattern: ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?)?$
              resourceGroups:
                type: array
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    coveredResources:
                      type: array
                      items:
                        type: string
                        minLength: 1
                        maxLength: 317
                      minItems: 1
                      maxItems: 64
                      x-kubernetes-list-type: set
                    flavors:
                      type: array
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          name:
                            type: string
                            maxLength: 253
                            pattern: ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?)?$
                          resources:
                            type: array
                            items:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                              properties:
                                name:
                                  type: string
                                  minLength: 1
                                  maxLength: 317
                                nominalQuota:
                                  x-kubernetes-int-or-string: true
                                  anyOf:
                                  - type: integer
                                  - type: string
                                  pattern: ^\+?([0-9]{1,400}(?:\.[0-9]{0,400})?|\.[0-9]{1,400})([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,19})?$
                                  minimum: 0
                                borrowingLimit:
                                  x-kubernetes-int-or-string: true
                                  anyOf:
                                  - type: integer
                                  - type: string
                                  pattern: ^\+?([0-9]{1,400}(?:\.[0-9]{0,400})?|\.[0-9]{1,400})([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,19})?$
                                  minimum: 0
                                lendingLimit:
                                  x-kubernetes-int-or-string: true
                                  anyOf:
                                  - type: integer
                                  - type: string
                                  pattern: ^\+?([0-9]{1,400}(?:\.[0-9]{0,400})?|\.[0-9]{1,400})([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,19})?$
                                  minimum: 0
                              required:
                              - name
                              - nominalQuota
                            minItems: 1
                            maxItems: 64
                            x-kubernetes-list-type: map
                            x-kubernetes-list-map-keys:
                            - name
                        required:
                        - name
                        - resources
                      minItems: 1
                      maxItems: 64
                      x-kubernetes-list-type: map
                      x-kubernetes-list-map-keys:
                      - name
                  required:
                  - coveredResources
                  - flavors
                  x-kubernetes-validations:
                  - rule: self.flavors.all(f, size(f.resources) == size(self.coveredResources))
                    message: each flavor must list exactly the coveredResources
                maxItems: 16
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
            x-kubernetes-validations:
            - rule: has(self.parentName) || !has(self.resourceGroups) || self.resourceGroups.all(g, g.flavors.all(f, !f.resources.exists(r, has(r.borrowingLimit) || has(r.lendingLimit))))
              message: borrowingLimit and lendingLimit need a parentName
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
              fairSharing:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  weightedShare:
                    type: integer
                required:
                - weightedShare
          metadata:
            type: object
    subresources:
      status: {}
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
              parentName:
                type: string
                maxLength: 253
                pattern: ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?)?$
              resourceGroups:
                type: array
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    coveredResources:
                      type: array
                      items:
                        type: string
                        minLength: 1
                        maxLength: 317
                      minItems: 1
                      maxItems: 64
                      x-kubernetes-list-type: set
                    flavors:
                      type: array
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          name:
                            type: string
                            maxLength: 253
                            pattern: ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?)?$
                          resources:
                            type: array
                            items:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                              properties:
                                name:
                                  type: string
                                  minLength: 1
                                  maxLength: 317
                                nominalQuota:
                                  x-kubernetes-int-or-string: true
                                  anyOf:
                                  - type: integer
                                  - type: string
                                  pattern: ^\+?([0-9]{1,400}(?:\.[0-9]{0,400})?|\.[0-9]{1,400})([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,19})?$
                                  minimum: 0
                                borrowingLimit:
                                  x-kubernetes-int-or-string: true
                                  anyOf:
                                  - type: integer
                                  - type: string
                                  pattern: ^\+?([0-9]{1,400}(?:\.[0-9]{0,400})?|\.[0-9]{1,400})([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,19})?$
                                  minimum: 0
                                lendingLimit:
                                  x-kubernetes-int-or-string: true
                                  anyOf:
                                  - type: integer
                                  - type: string
                                  pattern: ^\+?([0-9]{1,400}(?:\.[0-9]{0,400})?|\.[0-9]{1,400})([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,19})?$
                                  minimum: 0
                              required:
                              - name
                              - nominalQuota
                            minItems: 1
                            maxItems: 64
                            x-kubernetes-list-type: map
                            x-kubernetes-list-map-keys:
                            - name
                        required:
                        - name
                        - resources
                      minItems: 1
                      maxItems: 64
                      x-kubernetes-list-type: map
                      x-kubernetes-list-map-keys:
                      - name
                  required:
                  - coveredResources
                  - flavors
                  x-kubernetes-validations:
                  - rule: self.flavors.all(f, size(f.resources) == size(self.coveredResources))
                    message: each flavor must list exactly the coveredResources
                maxItems: 16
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
            x-kubernetes-validations:
            - rule: has(self.parentName) || !has(self.resourceGroups) || self.resourceGroups.all(g, g.flavors.all(f, !f.resources.exists(r, has(r.borrowingLimit) || has(r.lendingLimit))))
              message: borrowingLimit and lendingLimit need a parentName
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
              fairSharing:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  weightedShare:
                    type: integer
                required:
                - weightedShare
          metadata:
            type: object
    subresources:
      status: {}

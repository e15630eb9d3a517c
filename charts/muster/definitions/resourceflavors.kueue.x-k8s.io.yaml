# Written by charts/generate.py. Edit the Python source instead.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: resourceflavors.kueue.x-k8s.io
  labels:
    app.kubernetes.io/managed-by: muster
spec:
  group: kueue.x-k8s.io
  scope: Cluster
  names:
    kind: ResourceFlavor
    plural: resourceflavors
    shortNames:
    - flavor
    - flavors
    - rf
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
              nodeLabels:
                type: object
                additionalProperties:
                  type: string
                maxProperties: 8
              nodeTaints:
                type: array
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    key:
                      type: string
                    effect:
                      type: string
                      enum:
                      - NoExecute
                      - NoSchedule
                      - PreferNoSchedule
                    value:
                      type: string
                  required:
                  - key
                  - effect
                maxItems: 8
              tolerations:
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
                      - ''
                      - Equal
                      - Exists
                    value:
                      type: string
                    effect:
                      type: string
                      enum:
                      - ''
                      - NoExecute
                      - NoSchedule
                      - PreferNoSchedule
                    tolerationSeconds:
                      type: integer
                  x-kubernetes-validations:
                  - rule: has(self.key) && self.key != '' || has(self.operator) && self.operator == 'Exists'
                    message: 'a toleration without a key needs operator: Exists'
                  - rule: '!has(self.value) || self.value == '''' || !has(self.operator) || self.operator != ''Exists'''
                    message: 'a toleration with operator: Exists takes no value'
                  - rule: '!has(self.tolerationSeconds) || has(self.effect) && self.effect == ''NoExecute'''
                    message: 'tolerationSeconds needs effect: NoExecute'
                maxItems: 8
              topologyName:
                type: string
          metadata:
            type: object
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
              nodeLabels:
                type: object
                additionalProperties:
                  type: string
                maxProperties: 8
              nodeTaints:
                type: array
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    key:
                      type: string
                    effect:
                      type: string
                      enum:
                      - NoExecute
                      - NoSchedule
                      - PreferNoSchedule
                    value:
                      type: string
                  required:
                  - key
                  - effect
                maxItems: 8
              tolerations:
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
                      - ''
                      - Equal
                      - Exists
                    value:
                      type: string
                    effect:
                      type: string
                      enum:
                      - ''
                      - NoExecute
                      - NoSchedule
                      - PreferNoSchedule
                    tolerationSeconds:
                      type: integer
                  x-kubernetes-validations:
                  - rule: has(self.key) && self.key != '' || has(self.operator) && self.operator == 'Exists'
                    message: 'a toleration without a key needs operator: Exists'
                  - rule: '!has(self.value) || self.value == '''' || !has(self.operator) || self.operator != ''Exists'''
                    message: 'a toleration with operator: Exists takes no value'
                  - rule: '!has(self.tolerationSeconds) || has(self.effect) && self.effect == ''NoExecute'''
                    message: 'tolerationSeconds needs effect: NoExecute'
                maxItems: 8
              topologyName:
                type: string
          metadata:
            type: object

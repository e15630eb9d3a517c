# Written by charts/generate.py. Edit the Python source instead.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: topologies.kueue.x-k8s.io
  labels:
    app.kubernetes.io/managed-by: muster
spec:
  group: kueue.x-k8s.io
  scope: Cluster
  names:
    kind: Topology
    plural: topologies
    shortNames:
    - topo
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
              levels:
                type: array
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    nodeLabel:
                      type: string
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]$
                  required:
                  - nodeLabel
                minItems: 1
                maxItems: 16
                x-kubernetes-validations:
                - rule: self == oldSelf
                  message: field is immutable; make a new Topology
            required:
            - levels
            x-kubernetes-validations:
            - rule: self.levels.all(a, self.levels.exists_one(b, b.nodeLabel == a.nodeLabel))
              message: levels must be unique
            - rule: '!self.levels.exists(a, a.nodeLabel == ''kubernetes.io/hostname'') || self.levels[size(self.levels) - 1].nodeLabel == ''kubernetes.io/hostname'''
              message: the kubernetes.io/hostname label can only be used at the lowest level of topology
          metadata:
            type: object
        x-kubernetes-validations:
        - rule: has(self.spec)
          message: spec.levels is required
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
              levels:
                type: array
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    nodeLabel:
                      type: string
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]$
                  required:
                  - nodeLabel
                minItems: 1
                maxItems: 16
                x-kubernetes-validations:
                - rule: self == oldSelf
                  message: field is immutable; make a new Topology
            required:
            - levels
            x-kubernetes-validations:
            - rule: self.levels.all(a, self.levels.exists_one(b, b.nodeLabel == a.nodeLabel))
              message: levels must be unique
            - rule: '!self.levels.exists(a, a.nodeLabel == ''kubernetes.io/hostname'') || self.levels[size(self.levels) - 1].nodeLabel == ''kubernetes.io/hostname'''
              message: the kubernetes.io/hostname label can only be used at the lowest level of topology
          metadata:
            type: object
        x-kubernetes-validations:
        - rule: has(self.spec)
          message: spec.levels is required

# Written by charts/generate.py. Edit the Python source instead.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: jobtemplates.flow.volcano.sh
  labels:
    app.kubernetes.io/managed-by: muster
spec:
  group: flow.volcano.sh
  scope: Namespaced
  names:
    kind: JobTemplate
    plural: jobtemplates
    shortNames:
    - jt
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
          spec:
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            type: object
            x-kubernetes-preserve-unknown-fields: true
            properties:
              jobDependsOnList:
                type: array
                items:
                  type: string
    subresources:
      status: {}

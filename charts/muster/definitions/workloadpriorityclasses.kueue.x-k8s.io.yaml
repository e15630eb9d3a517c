# Written by charts/generate.py. Edit the Python source instead.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workloadpriorityclasses.kueue.x-k8s.io
  labels:
    app.kubernetes.io/managed-by: muster
spec:
  group: kueue.x-k8s.io
  scope: Cluster
  names:
    kind: WorkloadPriorityClass
    plural: workloadpriorityclasses
    shortNames:
    - wpc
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
          value:
            type: integer
            minimum: -2147483648
            maximum: 2147483647
          description:
            type: string
          metadata:
            type: object
        x-kubernetes-validations:
        - rule: has(self.value)
          message: value is required
    additionalPrinterColumns:
    - name: Value
      jsonPath: .value
      type: integer
  - name: v1beta2
    storage: true
    served: true
    schema:
      openAPIV3Schema:
        type: object
        x-kubernetes-preserve-unknown-fields: true
        properties:
          value:
            type: integer
            minimum: -2147483648
            maximum: 2147483647
          description:
            type: string
          metadata:
            type: object
        x-kubernetes-validations:
        - rule: has(self.value)
          message: value is required
    additionalPrinterColumns:
    - name: Value
      jsonPath: .value
      type: integer

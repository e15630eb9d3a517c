# Written by charts/generate.py. Edit the Python source instead.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: keptlogs.muster.local
  labels:
    app.kubernetes.io/managed-by: muster
spec:
  group: muster.local
  scope: Namespaced
  names:
    kind: KeptLog
    plural: keptlogs
    categories:
    - muster
  versions:
  - name: v1
    storage: true
    served: true
    schema:
      openAPIV3Schema:
        type: object
        x-kubernetes-preserve-unknown-fields: true
        properties:
          data:
            type: string
          metadata:
            type: object
    additionalPrinterColumns:
    - name: Job
      jsonPath: .metadata.ownerReferences[0].name
      type: string
    - name: Attempt
      jsonPath: .metadata.annotations.muster/attempt
      type: string
    - name: Bytes
      jsonPath: .metadata.annotations.muster/kept-bytes
      type: string
    - name: Age
      jsonPath: .metadata.creationTimestamp
      type: date

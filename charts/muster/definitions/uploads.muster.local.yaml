# Written by charts/generate.py. Edit the Python source instead.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: uploads.muster.local
  labels:
    app.kubernetes.io/managed-by: muster
spec:
  group: muster.local
  scope: Namespaced
  names:
    kind: Upload
    plural: uploads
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
          metadata:
            type: object
    additionalPrinterColumns:
    - name: First owner
      jsonPath: .metadata.ownerReferences[0].name
      type: string
    - name: Age
      jsonPath: .metadata.creationTimestamp
      type: date

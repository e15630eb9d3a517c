# Written by charts/generate.py. Edit the Python source instead.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: commands.bus.volcano.sh
  labels:
    app.kubernetes.io/managed-by: muster
spec:
  group: bus.volcano.sh
  scope: Namespaced
  names:
    kind: Command
    plural: commands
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
          action:
            type: string
            maxLength: 253
          target:
            type: object
            x-kubernetes-preserve-unknown-fields: true
            properties:
              apiVersion:
                type: string
                maxLength: 253
              kind:
                type: string
                maxLength: 253
              name:
                type: string
                maxLength: 253
                pattern: ^[a-z0-9][-a-z0-9.]*$
              uid:
                type: string
                maxLength: 253
          reason:
            type: string
          message:
            type: string
          metadata:
            type: object
    additionalPrinterColumns:
    - name: Action
      jsonPath: .action
      type: string
    - name: Target
      jsonPath: .target.name
      type: string
    - name: Age
      jsonPath: .metadata.creationTimestamp
      type: date

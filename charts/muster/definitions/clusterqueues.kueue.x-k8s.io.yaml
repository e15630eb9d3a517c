# Written by charts/generate.py. Edit the Python source instead.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterqueues.kueue.x-k8s.io
  labels:
    app.kubernetes.io/managed-by: muster
spec:
  group: kueue.x-k8s.io
  scope: Cluster
  names:
    kind: ClusterQueue
    plural: clusterqueues
    shortNames:
    - cq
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
              cohortName:
                type: string
                maxLength: 253
                pattern: ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?)?$
              cohort:
                type: string
                maxLength: 253
                pattern: ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?)?$
              queueingStrategy:
                type: string
                enum:
                - BestEffortFIFO
                - StrictFIFO
                default: BestEffortFIFO
              namespaceSelector:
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
              flavorFungibility:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  whenCanBorrow:
                    type: string
                    enum:
                    - Borrow
                    - MayStopSearch
                    - TryNextFlavor
                    default: MayStopSearch
                  whenCanPreempt:
                    type: string
                    enum:
                    - MayStopSearch
                    - Preempt
                    - TryNextFlavor
                    default: TryNextFlavor
                  preference:
                    type: string
                    enum:
                    - BorrowingOverPreemption
                    - PreemptionOverBorrowing
                x-kubernetes-validations:
                - rule: '!has(self.preference) || self.whenCanBorrow == ''TryNextFlavor'' && self.whenCanPreempt == ''TryNextFlavor'''
                  message: preference needs both whenCanBorrow and whenCanPreempt to be TryNextFlavor
                default: {}
              preemption:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  withinClusterQueue:
                    type: string
                    enum:
                    - LowerOrNewerEqualPriority
                    - LowerPriority
                    - Never
                    default: Never
                  reclaimWithinCohort:
                    type: string
                    enum:
                    - Any
                    - LowerPriority
                    - Never
                    default: Never
                  borrowWithinCohort:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      policy:
                        type: string
                        enum:
                        - LowerPriority
                        - Never
                        default: Never
                      maxPriorityThreshold:
                        type: integer
                        minimum: -2147483648
                        maximum: 2147483647
                    default: {}
                x-kubernetes-validations:
                - rule: self.?reclaimWithinCohort.orValue('Never') != 'Never' || self.?borrowWithinCohort.policy.orValue('Never') == 'Never'
                  message: borrowWithinCohort needs a reclaimWithinCohort other than Never
                default: {}
              concurrentAdmissionPolicy:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  migration:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      mode:
                        type: string
                        enum:
                        - RetainFirstAdmission
                        - TryPreferredFlavors
                        default: TryPreferredFlavors
                      constraints:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          lastAcceptableFlavorName:
                            type: string
                            maxLength: 253
                            pattern: ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?)?$
              stopPolicy:
                type: string
                enum:
                - Hold
                - HoldAndDrain
                - None
                default: None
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
              admissionScope:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  admissionMode:
                    type: string
                    enum:
                    - NoAdmissionFairSharing
                    - UsageBasedAdmissionFairSharing
                required:
                - admissionMode
              admissionChecks:
                type: array
                items:
                  type: string
              admissionChecksStrategy:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  admissionChecks:
                    type: array
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        name:
                          type: string
                          maxLength: 253
                          pattern: ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?)?$
                        onFlavors:
                          type: array
                          items:
                            type: string
                            maxLength: 253
                            pattern: ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?)?$
                          maxItems: 64
                      required:
                      - name
                    maxItems: 64
            x-kubernetes-validations:
            - rule: has(self.cohortName) || has(self.cohort) || !has(self.resourceGroups) || self.resourceGroups.all(g, g.flavors.all(f, !f.resources.exists(r, has(r.borrowingLimit) || has(r.lendingLimit))))
              message: borrowingLimit and lendingLimit need a cohortName
            - rule: '!has(self.cohort) || !has(self.cohortName) || self.cohort == self.cohortName'
              message: cohort and cohortName are two spellings of one field; remove one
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
              pendingWorkloads:
                type: integer
              reservingWorkloads:
                type: integer
              admittedWorkloads:
                type: integer
              flavorsReservation:
                type: array
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    name:
                      type: string
                    resources:
                      type: array
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          name:
                            type: string
                          total:
                            x-kubernetes-int-or-string: true
                            anyOf:
                            - type: integer
                            - type: string
                            pattern: ^\+?([0-9]{1,400}(?:\.[0-9]{0,400})?|\.[0-9]{1,400})([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,19})?$
                            minimum: 0
                          borrowed:
                            x-kubernetes-int-or-string: true
                            anyOf:
                            - type: integer
                            - type: string
                            pattern: ^\+?([0-9]{1,400}(?:\.[0-9]{0,400})?|\.[0-9]{1,400})([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,19})?$
                            minimum: 0
                        required:
                        - name
                  required:
                  - name
              flavorsUsage:
                type: array
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    name:
                      type: string
                    resources:
                      type: array
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          name:
                            type: string
                          total:
                            x-kubernetes-int-or-string: true
                            anyOf:
                            - type: integer
                            - type: string
                            pattern: ^\+?([0-9]{1,400}(?:\.[0-9]{0,400})?|\.[0-9]{1,400})([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,19})?$
                            minimum: 0
                          borrowed:
                            x-kubernetes-int-or-string: true
                            anyOf:
                            - type: integer
                            - type: string
                            pattern: ^\+?([0-9]{1,400}(?:\.[0-9]{0,400})?|\.[0-9]{1,400})([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,19})?$
                            minimum: 0
                        required:
                        - name
                  required:
                  - name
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
    additionalPrinterColumns:
    - name: Cohort
      jsonPath: .spec['cohortName','cohort']
      type: string
    - name: Strategy
      jsonPath: .spec.queueingStrategy
      type: string
      priority: 1
    - name: Pending Workloads
      jsonPath: .status.pendingWorkloads
      type: integer
    - name: Admitted Workloads
      jsonPath: .status.admittedWorkloads
      type: integer
      priority: 1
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
              cohortName:
                type: string
                maxLength: 253
                pattern: ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?)?$
              cohort:
                type: string
                maxLength: 253
                pattern: ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?)?$
              queueingStrategy:
                type: string
                enum:
                - BestEffortFIFO
                - StrictFIFO
                default: BestEffortFIFO
              namespaceSelector:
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
              flavorFungibility:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  whenCanBorrow:
                    type: string
                    enum:
                    - Borrow
                    - MayStopSearch
                    - TryNextFlavor
                    default: MayStopSearch
                  whenCanPreempt:
                    type: string
                    enum:
                    - MayStopSearch
                    - Preempt
                    - TryNextFlavor
                    default: TryNextFlavor
                  preference:
                    type: string
                    enum:
                    - BorrowingOverPreemption
                    - PreemptionOverBorrowing
                x-kubernetes-validations:
                - rule: '!has(self.preference) || self.whenCanBorrow == ''TryNextFlavor'' && self.whenCanPreempt == ''TryNextFlavor'''
                  message: preference needs both whenCanBorrow and whenCanPreempt to be TryNextFlavor
                default: {}
              preemption:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  withinClusterQueue:
                    type: string
                    enum:
                    - LowerOrNewerEqualPriority
                    - LowerPriority
                    - Never
                    default: Never
                  reclaimWithinCohort:
                    type: string
                    enum:
                    - Any
                    - LowerPriority
                    - Never
                    default: Never
                  borrowWithinCohort:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      policy:
                        type: string
                        enum:
                        - LowerPriority
                        - Never
                        default: Never
                      maxPriorityThreshold:
                        type: integer
                        minimum: -2147483648
                        maximum: 2147483647
                    default: {}
                x-kubernetes-validations:
                - rule: self.?reclaimWithinCohort.orValue('Never') != 'Never' || self.?borrowWithinCohort.policy.orValue('Never') == 'Never'
                  message: borrowWithinCohort needs a reclaimWithinCohort other than Never
                default: {}
              concurrentAdmissionPolicy:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  migration:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      mode:
                        type: string
                        enum:
                        - RetainFirstAdmission
                        - TryPreferredFlavors
                        default: TryPreferredFlavors
                      constraints:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          lastAcceptableFlavorName:
                            type: string
                            maxLength: 253
                            pattern: ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?)?$
              stopPolicy:
                type: string
                enum:
                - Hold
                - HoldAndDrain
                - None
                default: None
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
              admissionScope:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  admissionMode:
                    type: string
                    enum:
                    - NoAdmissionFairSharing
                    - UsageBasedAdmissionFairSharing
                required:
                - admissionMode
              admissionChecks:
                type: array
                items:
                  type: string
              admissionChecksStrategy:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  admissionChecks:
                    type: array
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        name:
                          type: string
                          maxLength: 253
                          pattern: ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?)?$
                        onFlavors:
                          type: array
                          items:
                            type: string
                            maxLength: 253
                            pattern: ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?)?$
                          maxItems: 64
                      required:
                      - name
                    maxItems: 64
            x-kubernetes-validations:
            - rule: has(self.cohortName) || has(self.cohort) || !has(self.resourceGroups) || self.resourceGroups.all(g, g.flavors.all(f, !f.resources.exists(r, has(r.borrowingLimit) || has(r.lendingLimit))))
              message: borrowingLimit and lendingLimit need a cohortName
            - rule: '!has(self.cohort) || !has(self.cohortName) || self.cohort == self.cohortName'
              message: cohort and cohortName are two spellings of one field; remove one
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
              pendingWorkloads:
                type: integer
              reservingWorkloads:
                type: integer
              admittedWorkloads:
                type: integer
              flavorsReservation:
                type: array
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    name:
                      type: string
                    resources:
                      type: array
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          name:
                            type: string
                          total:
                            x-kubernetes-int-or-string: true
                            anyOf:
                            - type: integer
                            - type: string
                            pattern: ^\+?([0-9]{1,400}(?:\.[0-9]{0,400})?|\.[0-9]{1,400})([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,19})?$
                            minimum: 0
                          borrowed:
                            x-kubernetes-int-or-string: true
                            anyOf:
                            - type: integer
                            - type: string
                            pattern: ^\+?([0-9]{1,400}(?:\.[0-9]{0,400})?|\.[0-9]{1,400})([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,19})?$
                            minimum: 0
                        required:
                        - name
                  required:
                  - name
              flavorsUsage:
                type: array
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    name:
                      type: string
                    resources:
                      type: array
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          name:
                            type: string
                          total:
                            x-kubernetes-int-or-string: true
                            anyOf:
                            - type: integer
                            - type: string
                            pattern: ^\+?([0-9]{1,400}(?:\.[0-9]{0,400})?|\.[0-9]{1,400})([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,19})?$
                            minimum: 0
                          borrowed:
                            x-kubernetes-int-or-string: true
                            anyOf:
                            - type: integer
                            - type: string
                            pattern: ^\+?([0-9]{1,400}(?:\.[0-9]{0,400})?|\.[0-9]{1,400})([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,19})?$
                            minimum: 0
                        required:
                        - name
                  required:
                  - name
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
    additionalPrinterColumns:
    - name: Cohort
      jsonPath: .spec['cohortName','cohort']
      type: string
    - name: Strategy
      jsonPath: .spec.queueingStrategy
      type: string
      priority: 1
    - name: Pending Workloads
      jsonPath: .status.pendingWorkloads
      type: integer
    - name: Admitted Workloads
      jsonPath: .status.admittedWorkloads
      type: integer
      priority: 1

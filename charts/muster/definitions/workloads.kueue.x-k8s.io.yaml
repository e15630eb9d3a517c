# Written by charts/generate.py. Edit the Python source instead.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workloads.kueue.x-k8s.io
  labels:
    app.kubernetes.io/managed-by: muster
spec:
  group: kueue.x-k8s.io
  scope: Namespaced
  names:
    kind: Workload
    plural: workloads
    shortNames:
    - wl
    - kwl
    - kueueworkload
    - kueueworkloads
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
              podSets:
                type: array
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    template:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        metadata:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                          properties:
                            labels:
                              type: object
                              additionalProperties:
                                type: string
                            annotations:
                              type: object
                              additionalProperties:
                                type: string
                        spec:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-map-type: atomic
                    name:
                      type: string
                      maxLength: 63
                      default: main
                    count:
                      type: integer
                      minimum: 0
                      maximum: 2147483647
                      default: 1
                    minCount:
                      type: integer
                      minimum: 0
                      maximum: 2147483647
                    topologyRequest:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        required:
                          type: string
                          maxLength: 316
                        preferred:
                          type: string
                          maxLength: 316
                        unconstrained:
                          type: boolean
                        podIndexLabel:
                          type: string
                          maxLength: 316
                        subGroupIndexLabel:
                          type: string
                          maxLength: 316
                        subGroupCount:
                          type: integer
                          minimum: -2147483648
                          maximum: 2147483647
                        podSetGroupName:
                          type: string
                          maxLength: 256
                        podSetSliceRequiredTopology:
                          type: string
                          maxLength: 316
                        podSetSliceSize:
                          type: integer
                          minimum: -2147483648
                          maximum: 2147483647
                        podsetSliceRequiredTopologyConstraints:
                          type: array
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                            properties:
                              topology:
                                type: string
                                maxLength: 316
                              size:
                                type: integer
                                minimum: -2147483648
                                maximum: 2147483647
                              preferred:
                                type: boolean
                            required:
                            - topology
                            - size
                          maxItems: 3
                        topology:
                          type: string
                          maxLength: 253
                      x-kubernetes-map-type: atomic
                  required:
                  - template
                  x-kubernetes-validations:
                  - rule: '!has(self.minCount) || self.minCount <= self.count'
                    message: minCount is above count
                maxItems: 1024
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - name
              queueName:
                type: string
              priority:
                type: integer
                minimum: -2147483648
                maximum: 2147483647
              priorityClassRef:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  group:
                    type: string
                  kind:
                    type: string
                  name:
                    type: string
                required:
                - group
                - kind
                - name
              priorityClassName:
                type: string
              priorityClassSource:
                type: string
              active:
                type: boolean
                default: true
              maximumExecutionTimeSeconds:
                type: integer
                minimum: 1
                maximum: 2147483647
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
              admission:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  clusterQueue:
                    type: string
                  podSetAssignments:
                    type: array
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        name:
                          type: string
                          default: main
                        count:
                          type: integer
                          minimum: 0
                          maximum: 2147483647
                        flavors:
                          type: object
                          additionalProperties:
                            type: string
                        resourceUsage:
                          type: object
                          additionalProperties:
                            x-kubernetes-int-or-string: true
                            anyOf:
                            - type: integer
                            - type: string
                            pattern: ^\+?([0-9]{1,400}(?:\.[0-9]{0,400})?|\.[0-9]{1,400})([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,19})?$
                            minimum: 0
                        nodeSelector:
                          type: object
                          additionalProperties:
                            type: string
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
                          maxItems: 128
                        nodes:
                          type: array
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                            properties:
                              node:
                                type: string
                              count:
                                type: integer
                                minimum: 0
                                maximum: 2147483647
                                default: 1
                            required:
                            - node
                        pin:
                          type: string
                          enum:
                          - ''
                          - Hostname
                          - Name
                        ranks:
                          type: array
                          items:
                            type: string
                        order:
                          type: array
                          items:
                            type: integer
                        topologyAssignment:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                          properties:
                            levels:
                              type: array
                              items:
                                type: string
                            slices:
                              type: array
                              items:
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                                properties:
                                  domainCount:
                                    type: integer
                                  valuesPerLevel:
                                    type: array
                                    items:
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                      properties:
                                        universal:
                                          type: string
                                        individual:
                                          type: object
                                          x-kubernetes-preserve-unknown-fields: true
                                          properties:
                                            roots:
                                              type: array
                                              items:
                                                type: string
                                            prefix:
                                              type: string
                                            suffix:
                                              type: string
                                          required:
                                          - roots
                                  podCounts:
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                    properties:
                                      universal:
                                        type: integer
                                      individual:
                                        type: array
                                        items:
                                          type: integer
                            domains:
                              type: array
                              items:
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                                properties:
                                  values:
                                    type: array
                                    items:
                                      type: string
                                  count:
                                    type: integer
                                required:
                                - values
                                - count
                        delayedTopologyRequest:
                          type: string
                          enum:
                          - Pending
                          - Ready
                        devices:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                          properties:
                            names:
                              type: object
                              additionalProperties:
                                type: string
                            each:
                              type: object
                              additionalProperties:
                                x-kubernetes-int-or-string: true
                                anyOf:
                                - type: integer
                                - type: string
                                pattern: ^\+?([0-9]{1,400}(?:\.[0-9]{0,400})?|\.[0-9]{1,400})([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,19})?$
                                minimum: 0
                            shared:
                              type: object
                              additionalProperties:
                                x-kubernetes-int-or-string: true
                                anyOf:
                                - type: integer
                                - type: string
                                pattern: ^\+?([0-9]{1,400}(?:\.[0-9]{0,400})?|\.[0-9]{1,400})([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,19})?$
                                minimum: 0
                        update:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                          properties:
                            name:
                              type: string
                            labels:
                              type: object
                              additionalProperties:
                                type: string
                            annotations:
                              type: object
                              additionalProperties:
                                type: string
                            nodeSelector:
                              type: object
                              additionalProperties:
                                type: string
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
                              maxItems: 64
                          required:
                          - name
                    maxItems: 1024
                  preempted:
                    type: boolean
                  awaitsNodes:
                    type: boolean
                  domains:
                    type: string
                required:
                - clusterQueue
                x-kubernetes-map-type: atomic
              admissionChecks:
                type: array
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    name:
                      type: string
                    state:
                      type: string
                      enum:
                      - Pending
                      - Ready
                      - Retry
                      - Rejected
                    lastTransitionTime:
                      type: string
                      format: date-time
                    message:
                      type: string
                      maxLength: 32768
                    requeueAfterSeconds:
                      type: integer
                      minimum: 0
                      maximum: 2147483647
                    retryCount:
                      type: integer
                      minimum: 0
                      maximum: 2147483647
                    podSetUpdates:
                      type: array
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          name:
                            type: string
                          labels:
                            type: object
                            additionalProperties:
                              type: string
                          annotations:
                            type: object
                            additionalProperties:
                              type: string
                          nodeSelector:
                            type: object
                            additionalProperties:
                              type: string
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
                            maxItems: 64
                        required:
                        - name
                  required:
                  - name
                  - state
                  - lastTransitionTime
                  - message
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - name
              requeueState:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  count:
                    type: integer
                    minimum: 0
                    maximum: 2147483647
                  requeueAt:
                    type: string
                    format: date-time
              reclaimablePods:
                type: array
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    name:
                      type: string
                    count:
                      type: integer
                      minimum: 0
                      maximum: 2147483647
                  required:
                  - name
                  - count
              resourceRequests:
                type: array
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    name:
                      type: string
                    resources:
                      type: object
                      additionalProperties:
                        x-kubernetes-int-or-string: true
                        anyOf:
                        - type: integer
                        - type: string
                        pattern: ^\+?([0-9]{1,400}(?:\.[0-9]{0,400})?|\.[0-9]{1,400})([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,19})?$
                        minimum: 0
                  required:
                  - name
              accumulatedPastExecutionTimeSeconds:
                type: integer
              accumulatedPastExexcutionTimeSeconds:
                type: integer
              schedulingStats:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  evictions:
                    type: array
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        reason:
                          type: string
                        underlyingCause:
                          type: string
                        count:
                          type: integer
                          minimum: 0
                          maximum: 2147483647
                      required:
                      - reason
                      - underlyingCause
                      - count
              muster:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  wait:
                    type: string
                  reason:
                    type: string
                  explainedAt:
                    type: string
                    format: date-time
                  expectedStart:
                    type: string
                    format: date-time
                  startIsLowerBound:
                    type: boolean
                  reserved:
                    type: boolean
                  reservedDomains:
                    type: string
                  reservedPaths:
                    type: array
                    items:
                      type: array
                      items:
                        type: string
                  admittedAt:
                    type: string
                    format: date-time
                  displacedBy:
                    type: array
                    items:
                      type: string
                  withdrawals:
                    type: integer
                  checkedCounts:
                    type: object
                    additionalProperties:
                      type: integer
                      minimum: 0
                      maximum: 2147483647
                  localQueue:
                    type: string
                  unboundOn:
                    type: array
                    items:
                      type: string
                  scaleUpRefusal:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      podSet:
                        type: string
                      count:
                        type: integer
                        minimum: 0
                        maximum: 2147483647
                      message:
                        type: string
                      pools:
                        type: string
                      retryAt:
                        type: string
                        format: date-time
                      tries:
                        type: integer
                        minimum: 1
                        maximum: 2147483647
                        default: 1
                      flavors:
                        type: array
                        items:
                          type: string
                    required:
                    - podSet
                    - count
                    - message
                    - pools
                    - retryAt
                  attempts:
                    type: array
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        number:
                          type: integer
                        admittedAt:
                          type: string
                          format: date-time
                        startedAt:
                          type: string
                          format: date-time
                        stoppedAt:
                          type: string
                          format: date-time
                        endedAt:
                          type: string
                          format: date-time
                        cause:
                          type: string
                          enum:
                          - Succeeded
                          - Crashed
                          - OutOfMemory
                          - CannotStart
                          - TimedOut
                          - Preempted
                          - Held
                          - LostNode
                          - Cancelled
                          - DependencyFailed
                          - Restarted
                          - Evicted
                          - Failed
                          - Unknown
                        reason:
                          type: string
                        queue:
                          type: string
                        nodes:
                          type: array
                          items:
                            type: string
                        gpus:
                          type: number
                        resizedAt:
                          type: string
                          format: date-time
                        gpuSecondsUntilResized:
                          type: number
                        preemptor:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                          properties:
                            queue:
                              type: string
                            job:
                              type: string
                            uid:
                              type: string
                          required:
                          - queue
                        firstFailure:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                          properties:
                            attempt:
                              type: integer
                            pod:
                              type: string
                            rank:
                              type: string
                            container:
                              type: string
                            node:
                              type: string
                            exitCode:
                              type: integer
                            run:
                              type: integer
                            at:
                              type: string
                              format: date-time
                            reason:
                              type: string
                            cause:
                              type: string
                              enum:
                              - Succeeded
                              - Crashed
                              - OutOfMemory
                              - CannotStart
                              - TimedOut
                              - Preempted
                              - Held
                              - LostNode
                              - Cancelled
                              - DependencyFailed
                              - Restarted
                              - Evicted
                              - Failed
                              - Unknown
                              default: Crashed
                          required:
                          - attempt
                          - pod
                      required:
                      - number
                  earlierAttempts:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      count:
                        type: integer
                      seconds:
                        type: number
                      gpuSeconds:
                        type: number
                x-kubernetes-map-type: atomic
          metadata:
            type: object
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Queue
      jsonPath: .spec.queueName
      type: string
    - name: Reserved in
      jsonPath: .status.admission.clusterQueue
      type: string
    - name: Admitted
      jsonPath: .status.conditions[?(@.type=='Admitted')].status
      type: string
    - name: Finished
      jsonPath: .status.conditions[?(@.type=='Finished')].status
      type: string
    - name: Age
      jsonPath: .metadata.creationTimestamp
      type: date
    - name: Expected start
      jsonPath: .status.muster.expectedStart
      type: string
      priority: 1
    - name: Reason
      jsonPath: .status.muster.reason
      type: string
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
              podSets:
                type: array
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    template:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        metadata:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                          properties:
                            labels:
                              type: object
                              additionalProperties:
                                type: string
                            annotations:
                              type: object
                              additionalProperties:
                                type: string
                        spec:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      x-kubernetes-map-type: atomic
                    name:
                      type: string
                      maxLength: 63
                      default: main
                    count:
                      type: integer
                      minimum: 0
                      maximum: 2147483647
                      default: 1
                    minCount:
                      type: integer
                      minimum: 0
                      maximum: 2147483647
                    topologyRequest:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        required:
                          type: string
                          maxLength: 316
                        preferred:
                          type: string
                          maxLength: 316
                        unconstrained:
                          type: boolean
                        podIndexLabel:
                          type: string
                          maxLength: 316
                        subGroupIndexLabel:
                          type: string
                          maxLength: 316
                        subGroupCount:
                          type: integer
                          minimum: -2147483648
                          maximum: 2147483647
                        podSetGroupName:
                          type: string
                          maxLength: 256
                        podSetSliceRequiredTopology:
                          type: string
                          maxLength: 316
                        podSetSliceSize:
                          type: integer
                          minimum: -2147483648
                          maximum: 2147483647
                        podsetSliceRequiredTopologyConstraints:
                          type: array
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                            properties:
                              topology:
                                type: string
                                maxLength: 316
                              size:
                                type: integer
                                minimum: -2147483648
                                maximum: 2147483647
                              preferred:
                                type: boolean
                            required:
                            - topology
                            - size
                          maxItems: 3
                        topology:
                          type: string
                          maxLength: 253
                      x-kubernetes-map-type: atomic
                  required:
                  - template
                  x-kubernetes-validations:
                  - rule: '!has(self.minCount) || self.minCount <= self.count'
                    message: minCount is above count
                maxItems: 1024
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - name
              queueName:
                type: string
              priority:
                type: integer
                minimum: -2147483648
                maximum: 2147483647
              priorityClassRef:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  group:
                    type: string
                  kind:
                    type: string
                  name:
                    type: string
                required:
                - group
                - kind
                - name
              priorityClassName:
                type: string
              priorityClassSource:
                type: string
              active:
                type: boolean
                default: true
              maximumExecutionTimeSeconds:
                type: integer
                minimum: 1
                maximum: 2147483647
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
              admission:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  clusterQueue:
                    type: string
                  podSetAssignments:
                    type: array
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        name:
                          type: string
                          default: main
                        count:
                          type: integer
                          minimum: 0
                          maximum: 2147483647
                        flavors:
                          type: object
                          additionalProperties:
                            type: string
                        resourceUsage:
                          type: object
                          additionalProperties:
                            x-kubernetes-int-or-string: true
                            anyOf:
                            - type: integer
                            - type: string
                            pattern: ^\+?([0-9]{1,400}(?:\.[0-9]{0,400})?|\.[0-9]{1,400})([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,19})?$
                            minimum: 0
                        nodeSelector:
                          type: object
                          additionalProperties:
                            type: string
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
                          maxItems: 128
                        nodes:
                          type: array
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                            properties:
                              node:
                                type: string
                              count:
                                type: integer
                                minimum: 0
                                maximum: 2147483647
                                default: 1
                            required:
                            - node
                        pin:
                          type: string
                          enum:
                          - ''
                          - Hostname
                          - Name
                        ranks:
                          type: array
                          items:
                            type: string
                        order:
                          type: array
                          items:
                            type: integer
                        topologyAssignment:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                          properties:
                            levels:
                              type: array
                              items:
                                type: string
                            slices:
                              type: array
                              items:
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                                properties:
                                  domainCount:
                                    type: integer
                                  valuesPerLevel:
                                    type: array
                                    items:
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                      properties:
                                        universal:
                                          type: string
                                        individual:
                                          type: object
                                          x-kubernetes-preserve-unknown-fields: true
                                          properties:
                                            roots:
                                              type: array
                                              items:
                                                type: string
                                            prefix:
                                              type: string
                                            suffix:
                                              type: string
                                          required:
                                          - roots
                                  podCounts:
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                    properties:
                                      universal:
                                        type: integer
                                      individual:
                                        type: array
                                        items:
                                          type: integer
                            domains:
                              type: array
                              items:
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                                properties:
                                  values:
                                    type: array
                                    items:
                                      type: string
                                  count:
                                    type: integer
                                required:
                                - values
                                - count
                        delayedTopologyRequest:
                          type: string
                          enum:
                          - Pending
                          - Ready
                        devices:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                          properties:
                            names:
                              type: object
                              additionalProperties:
                                type: string
                            each:
                              type: object
                              additionalProperties:
                                x-kubernetes-int-or-string: true
                                anyOf:
                                - type: integer
                                - type: string
                                pattern: ^\+?([0-9]{1,400}(?:\.[0-9]{0,400})?|\.[0-9]{1,400})([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,19})?$
                                minimum: 0
                            shared:
                              type: object
                              additionalProperties:
                                x-kubernetes-int-or-string: true
                                anyOf:
                                - type: integer
                                - type: string
                                pattern: ^\+?([0-9]{1,400}(?:\.[0-9]{0,400})?|\.[0-9]{1,400})([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,19})?$
                                minimum: 0
                        update:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                          properties:
                            name:
                              type: string
                            labels:
                              type: object
                              additionalProperties:
                                type: string
                            annotations:
                              type: object
                              additionalProperties:
                                type: string
                            nodeSelector:
                              type: object
                              additionalProperties:
                                type: string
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
                              maxItems: 64
                          required:
                          - name
                    maxItems: 1024
                  preempted:
                    type: boolean
                  awaitsNodes:
                    type: boolean
                  domains:
                    type: string
                required:
                - clusterQueue
                x-kubernetes-map-type: atomic
              admissionChecks:
                type: array
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    name:
                      type: string
                    state:
                      type: string
                      enum:
                      - Pending
                      - Ready
                      - Retry
                      - Rejected
                    lastTransitionTime:
                      type: string
                      format: date-time
                    message:
                      type: string
                      maxLength: 32768
                    requeueAfterSeconds:
                      type: integer
                      minimum: 0
                      maximum: 2147483647
                    retryCount:
                      type: integer
                      minimum: 0
                      maximum: 2147483647
                    podSetUpdates:
                      type: array
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          name:
                            type: string
                          labels:
                            type: object
                            additionalProperties:
                              type: string
                          annotations:
                            type: object
                            additionalProperties:
                              type: string
                          nodeSelector:
                            type: object
                            additionalProperties:
                              type: string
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
                            maxItems: 64
                        required:
                        - name
                  required:
                  - name
                  - state
                  - lastTransitionTime
                  - message
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - name
              requeueState:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  count:
                    type: integer
                    minimum: 0
                    maximum: 2147483647
                  requeueAt:
                    type: string
                    format: date-time
              reclaimablePods:
                type: array
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    name:
                      type: string
                    count:
                      type: integer
                      minimum: 0
                      maximum: 2147483647
                  required:
                  - name
                  - count
              resourceRequests:
                type: array
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    name:
                      type: string
                    resources:
                      type: object
                      additionalProperties:
                        x-kubernetes-int-or-string: true
                        anyOf:
                        - type: integer
                        - type: string
                        pattern: ^\+?([0-9]{1,400}(?:\.[0-9]{0,400})?|\.[0-9]{1,400})([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,19})?$
                        minimum: 0
                  required:
                  - name
              accumulatedPastExecutionTimeSeconds:
                type: integer
              accumulatedPastExexcutionTimeSeconds:
                type: integer
              schedulingStats:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  evictions:
                    type: array
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        reason:
                          type: string
                        underlyingCause:
                          type: string
                        count:
                          type: integer
                          minimum: 0
                          maximum: 2147483647
                      required:
                      - reason
                      - underlyingCause
                      - count
              muster:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  wait:
                    type: string
                  reason:
                    type: string
                  explainedAt:
                    type: string
                    format: date-time
                  expectedStart:
                    type: string
                    format: date-time
                  startIsLowerBound:
                    type: boolean
                  reserved:
                    type: boolean
                  reservedDomains:
                    type: string
                  reservedPaths:
                    type: array
                    items:
                      type: array
                      items:
                        type: string
                  admittedAt:
                    type: string
                    format: date-time
                  displacedBy:
                    type: array
                    items:
                      type: string
                  withdrawals:
                    type: integer
                  checkedCounts:
                    type: object
                    additionalProperties:
                      type: integer
                      minimum: 0
                      maximum: 2147483647
                  localQueue:
                    type: string
                  unboundOn:
                    type: array
                    items:
                      type: string
                  scaleUpRefusal:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      podSet:
                        type: string
                      count:
                        type: integer
                        minimum: 0
                        maximum: 2147483647
                      message:
                        type: string
                      pools:
                        type: string
                      retryAt:
                        type: string
                        format: date-time
                      tries:
                        type: integer
                        minimum: 1
                        maximum: 2147483647
                        default: 1
                      flavors:
                        type: array
                        items:
                          type: string
                    required:
                    - podSet
                    - count
                    - message
                    - pools
                    - retryAt
                  attempts:
                    type: array
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        number:
                          type: integer
                        admittedAt:
                          type: string
                          format: date-time
                        startedAt:
                          type: string
                          format: date-time
                        stoppedAt:
                          type: string
                          format: date-time
                        endedAt:
                          type: string
                          format: date-time
                        cause:
                          type: string
                          enum:
                          - Succeeded
                          - Crashed
                          - OutOfMemory
                          - CannotStart
                          - TimedOut
                          - Preempted
                          - Held
                          - LostNode
                          - Cancelled
                          - DependencyFailed
                          - Restarted
                          - Evicted
                          - Failed
                          - Unknown
                        reason:
                          type: string
                        queue:
                          type: string
                        nodes:
                          type: array
                          items:
                            type: string
                        gpus:
                          type: number
                        resizedAt:
                          type: string
                          format: date-time
                        gpuSecondsUntilResized:
                          type: number
                        preemptor:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                          properties:
                            queue:
                              type: string
                            job:
                              type: string
                            uid:
                              type: string
                          required:
                          - queue
                        firstFailure:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                          properties:
                            attempt:
                              type: integer
                            pod:
                              type: string
                            rank:
                              type: string
                            container:
                              type: string
                            node:
                              type: string
                            exitCode:
                              type: integer
                            run:
                              type: integer
                            at:
                              type: string
                              format: date-time
                            reason:
                              type: string
                            cause:
                              type: string
                              enum:
                              - Succeeded
                              - Crashed
                              - OutOfMemory
                              - CannotStart
                              - TimedOut
                              - Preempted
                              - Held
                              - LostNode
                              - Cancelled
                              - DependencyFailed
                              - Restarted
                              - Evicted
                              - Failed
                              - Unknown
                              default: Crashed
                          required:
                          - attempt
                          - pod
                      required:
                      - number
                  earlierAttempts:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      count:
                        type: integer
                      seconds:
                        type: number
                      gpuSeconds:
                        type: number
                x-kubernetes-map-type: atomic
          metadata:
            type: object
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Queue
      jsonPath: .spec.queueName
      type: string
    - name: Reserved in
      jsonPath: .status.admission.clusterQueue
      type: string
    - name: Admitted
      jsonPath: .status.conditions[?(@.type=='Admitted')].status
      type: string
    - name: Finished
      jsonPath: .status.conditions[?(@.type=='Finished')].status
      type: string
    - name: Age
      jsonPath: .metadata.creationTimestamp
      type: date
    - name: Expected start
      jsonPath: .status.muster.expectedStart
      type: string
      priority: 1
    - name: Reason
      jsonPath: .status.muster.reason
      type: string
      priority: 1

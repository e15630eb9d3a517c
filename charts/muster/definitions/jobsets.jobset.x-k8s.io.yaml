# Written by charts/generate.py. Edit the Python source instead.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: jobsets.jobset.x-k8s.io
  labels:
    app.kubernetes.io/managed-by: muster
spec:
  group: jobset.x-k8s.io
  scope: Namespaced
  names:
    kind: JobSet
    plural: jobsets
    categories:
    - muster
  versions:
  - name: v1alpha2
    storage: true
    served: true
    schema:
      openAPIV3Schema:
        type: object
        x-kubernetes-preserve-unknown-fields: true
        properties:
          metadata:
            type: object
          status:
            type: object
            x-kubernetes-preserve-unknown-fields: true
            properties:
              muster:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  phase:
                    type: string
                    enum:
                    - ''
                    - Ended
                    - Ending
                    - Pending
                    - Restarting
                    - Running
                  ending:
                    type: string
                    enum:
                    - Aborted
                    - Completed
                    - Failed
                    - Terminated
                  message:
                    type: string
                  started:
                    type: boolean
                  attempt:
                    type: integer
                  retries:
                    type: integer
                  disruptions:
                    type: integer
                  taken:
                    type: object
                    additionalProperties:
                      type: string
                      pattern: ^[0-9]{1,9}([-,][0-9]{1,9})*$
                  succeeded:
                    type: object
                    additionalProperties:
                      type: string
                      pattern: ^[0-9]{1,9}([-,][0-9]{1,9})*$
                  failed:
                    type: object
                    additionalProperties:
                      type: string
                      pattern: ^[0-9]{1,9}([-,][0-9]{1,9})*$
                  doomed:
                    type: object
                    additionalProperties:
                      type: string
                      pattern: ^[0-9]{1,9}([-,][0-9]{1,9})*$
                  brokenIn:
                    type: integer
                  pardoned:
                    type: integer
                  outlasted:
                    type: integer
                  strayedIn:
                    type: integer
                  fencedIn:
                    type: integer
                  shape:
                    type: string
                  doubt:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      until:
                        type: string
                        format: date-time
                      retries:
                        type: integer
                    required:
                    - until
                    - retries
                  refund:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      until:
                        type: string
                        format: date-time
                      retries:
                        type: integer
                    required:
                    - until
                    - retries
                  timers:
                    type: array
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        due:
                          type: string
                          format: date-time
                        seats:
                          type: object
                          additionalProperties:
                            type: string
                            pattern: ^[0-9]{1,9}([-,][0-9]{1,9})*$
                        action:
                          type: string
                        blame:
                          type: string
                          enum:
                          - Machine
                          - Manifest
                          - Nobody
                          - Program
                        cause:
                          type: string
                        untilRunning:
                          type: boolean
                      required:
                      - due
                      - seats
                      - action
                      - blame
                      - cause
                  notBefore:
                    type: string
                    format: date-time
                  stall:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      roles:
                        type: array
                        items:
                          type: string
                      until:
                        type: string
                        format: date-time
                      pauseSeconds:
                        type: integer
                      over:
                        type: boolean
                    required:
                    - roles
                    - until
                    - pauseSeconds
                  setback:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      reason:
                        type: string
                      message:
                        type: string
                    required:
                    - reason
                    - message
                  fixtures:
                    type: string
                  lastOrder:
                    type: string
                  startedAt:
                    type: string
                    format: date-time
                  endedAt:
                    type: string
                    format: date-time
                  history:
                    type: array
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        time:
                          type: string
                          format: date-time
                        blame:
                          type: string
                          enum:
                          - Machine
                          - Manifest
                          - Nobody
                          - Program
                        cause:
                          type: string
                        action:
                          type: string
                        pod:
                          type: string
                        node:
                          type: string
                        exitCode:
                          type: integer
                        ofNode:
                          type: boolean
                        role:
                          type: string
                        rank:
                          type: integer
                        attempt:
                          type: integer
                        attemptCause:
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
                        container:
                          type: string
                        run:
                          type: integer
                      required:
                      - time
                      - blame
                      - cause
                      - action
                  pods:
                    type: object
                    additionalProperties:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        pending:
                          type: integer
                        running:
                          type: integer
                        ready:
                          type: integer
                        terminating:
                          type: integer
                        readyPartitions:
                          type: integer
                  interrupted:
                    type: object
                    additionalProperties:
                      type: string
                      pattern: ^[0-9]{1,9}([-,][0-9]{1,9})*$
                  disruptedUntil:
                    type: string
                    format: date-time
                  skipsWait:
                    type: boolean
                  attemptIsUnused:
                    type: boolean
                  claimedGpus:
                    type: object
                    additionalProperties:
                      type: integer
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
                  excusedRestarts:
                    type: integer
                  quickRetries:
                    type: integer
                  quickRetryIn:
                    type: integer
                  reshapedAt:
                    type: string
                    format: date-time
                  partitions:
                    type: array
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        role:
                          type: string
                        number:
                          type: integer
                        restarts:
                          type: integer
                        retries:
                          type: integer
                        failures:
                          type: integer
                        unconfirmed:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                          properties:
                            until:
                              type: string
                              format: date-time
                            retries:
                              type: integer
                          required:
                          - until
                          - retries
                        excusedCrashes:
                          type: integer
                        startedAt:
                          type: string
                          format: date-time
                      required:
                      - role
                      - number
                  restarts:
                    type: integer
                  rule:
                    type: string
              suspendedForQueue:
                type: boolean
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
              restarts:
                type: integer
              restartsCountTowardsMax:
                type: integer
              terminalState:
                type: string
              replicatedJobsStatus:
                type: array
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    name:
                      type: string
                    ready:
                      type: integer
                    succeeded:
                      type: integer
                    failed:
                      type: integer
                    active:
                      type: integer
                    suspended:
                      type: integer
                    jobRestarts:
                      type: array
                      items:
                        type: integer
                    jobRestartsCountTowardsMax:
                      type: array
                      items:
                        type: integer
                  required:
                  - name
                  - ready
                  - succeeded
                  - failed
                  - active
                  - suspended
          spec:
            type: object
            x-kubernetes-preserve-unknown-fields: true
            properties:
              replicatedJobs:
                type: array
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    name:
                      type: string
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
                            name:
                              type: string
                            creationTimestamp:
                              type: string
                        spec:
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
                            parallelism:
                              type: integer
                              minimum: 0
                              maximum: 2147483647
                            completions:
                              type: integer
                              minimum: 0
                              maximum: 2147483647
                            completionMode:
                              type: string
                              enum:
                              - Indexed
                              - NonIndexed
                              default: Indexed
                            backoffLimit:
                              type: integer
                              minimum: 0
                              maximum: 2147483647
                            activeDeadlineSeconds:
                              type: integer
                              minimum: 0
                            podFailurePolicy:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                              properties:
                                rules:
                                  type: array
                                  items:
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                    properties:
                                      action:
                                        type: string
                                        enum:
                                        - Count
                                        - FailIndex
                                        - FailJob
                                        - Ignore
                                      onExitCodes:
                                        type: object
                                        x-kubernetes-preserve-unknown-fields: true
                                        properties:
                                          operator:
                                            type: string
                                            enum:
                                            - In
                                            - NotIn
                                          values:
                                            type: array
                                            items:
                                              type: integer
                                          containerName:
                                            type: string
                                        required:
                                        - operator
                                        - values
                                      onPodConditions:
                                        type: array
                                        items:
                                          type: object
                                          x-kubernetes-preserve-unknown-fields: true
                                          properties:
                                            type:
                                              type: string
                                            status:
                                              type: string
                                              default: 'True'
                                          required:
                                          - type
                                    required:
                                    - action
                            podReplacementPolicy:
                              type: string
                    replicas:
                      type: integer
                      minimum: 0
                      maximum: 2147483647
                      default: 1
                    groupName:
                      type: string
                      default: default
                    dependsOn:
                      type: array
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          name:
                            type: string
                          status:
                            type: string
                            enum:
                            - Complete
                            - Ready
                        required:
                        - name
                        - status
                      maxItems: 5
                  required:
                  - name
                  - template
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - name
              network:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  enableDNSHostnames:
                    type: boolean
                    default: true
                  subdomain:
                    type: string
                  publishNotReadyAddresses:
                    type: boolean
                    default: true
              successPolicy:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  operator:
                    type: string
                    enum:
                    - All
                    - Any
                    default: All
                  targetReplicatedJobs:
                    type: array
                    items:
                      type: string
              failurePolicy:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  maxRestarts:
                    type: integer
                    minimum: 0
                    maximum: 2147483647
                  restartStrategy:
                    type: string
                    enum:
                    - BlockingRecreate
                    - InPlaceRestart
                    - Recreate
                    default: Recreate
                  rules:
                    type: array
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        action:
                          type: string
                          enum:
                          - FailJobSet
                          - RestartJob
                          - RestartJobAndIgnoreMaxRestarts
                          - RestartJobSet
                          - RestartJobSetAndIgnoreMaxRestarts
                        name:
                          type: string
                        onJobFailureReasons:
                          type: array
                          items:
                            type: string
                            enum:
                            - BackoffLimitExceeded
                            - DeadlineExceeded
                            - FailedIndexes
                            - MaxFailedIndexesExceeded
                            - PodFailurePolicy
                        onJobFailureMessagePatterns:
                          type: array
                          items:
                            type: string
                        targetReplicatedJobs:
                          type: array
                          items:
                            type: string
                      required:
                      - action
              startupPolicy:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  startupPolicyOrder:
                    type: string
                    enum:
                    - AnyOrder
                    - InOrder
                    default: AnyOrder
              suspend:
                type: boolean
              coordinator:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  replicatedJob:
                    type: string
                  jobIndex:
                    type: integer
                    minimum: 0
                    maximum: 2147483647
                  podIndex:
                    type: integer
                    minimum: 0
                    maximum: 2147483647
                required:
                - replicatedJob
              managedBy:
                type: string
              ttlSecondsAfterFinished:
                type: integer
                minimum: 0
                maximum: 2147483647
              volumeClaimPolicies:
                type: array
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    templates:
                      type: array
                      items:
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
                              name:
                                type: string
                              creationTimestamp:
                                type: string
                          spec:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          apiVersion:
                            type: string
                          kind:
                            type: string
                          status:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                      maxItems: 50
                    retentionPolicy:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        whenDeleted:
                          type: string
                          enum:
                          - Delete
                          - Retain
                          default: Delete
                maxItems: 50
          runBy:
            type: string
            default: muster
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: TerminalState
      jsonPath: .status.terminalState
      type: string
    - name: Restarts
      jsonPath: .status.restarts
      type: integer
    - name: Suspended
      jsonPath: .status.conditions[?(@.type=="Suspended")].status
      type: string
    - name: Age
      jsonPath: .metadata.creationTimestamp
      type: date
  - name: muster
    storage: false
    served: true
    schema:
      openAPIV3Schema:
        type: object
        x-kubernetes-preserve-unknown-fields: true
        properties:
          metadata:
            type: object
          status:
            type: object
            x-kubernetes-preserve-unknown-fields: true
            properties:
              muster:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  phase:
                    type: string
                    enum:
                    - ''
                    - Ended
                    - Ending
                    - Pending
                    - Restarting
                    - Running
                  ending:
                    type: string
                    enum:
                    - Aborted
                    - Completed
                    - Failed
                    - Terminated
                  message:
                    type: string
                  started:
                    type: boolean
                  attempt:
                    type: integer
                  retries:
                    type: integer
                  disruptions:
                    type: integer
                  taken:
                    type: object
                    additionalProperties:
                      type: string
                      pattern: ^[0-9]{1,9}([-,][0-9]{1,9})*$
                  succeeded:
                    type: object
                    additionalProperties:
                      type: string
                      pattern: ^[0-9]{1,9}([-,][0-9]{1,9})*$
                  failed:
                    type: object
                    additionalProperties:
                      type: string
                      pattern: ^[0-9]{1,9}([-,][0-9]{1,9})*$
                  doomed:
                    type: object
                    additionalProperties:
                      type: string
                      pattern: ^[0-9]{1,9}([-,][0-9]{1,9})*$
                  brokenIn:
                    type: integer
                  pardoned:
                    type: integer
                  outlasted:
                    type: integer
                  strayedIn:
                    type: integer
                  fencedIn:
                    type: integer
                  shape:
                    type: string
                  doubt:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      until:
                        type: string
                        format: date-time
                      retries:
                        type: integer
                    required:
                    - until
                    - retries
                  refund:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      until:
                        type: string
                        format: date-time
                      retries:
                        type: integer
                    required:
                    - until
                    - retries
                  timers:
                    type: array
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        due:
                          type: string
                          format: date-time
                        seats:
                          type: object
                          additionalProperties:
                            type: string
                            pattern: ^[0-9]{1,9}([-,][0-9]{1,9})*$
                        action:
                          type: string
                        blame:
                          type: string
                          enum:
                          - Machine
                          - Manifest
                          - Nobody
                          - Program
                        cause:
                          type: string
                        untilRunning:
                          type: boolean
                      required:
                      - due
                      - seats
                      - action
                      - blame
                      - cause
                  notBefore:
                    type: string
                    format: date-time
                  stall:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      roles:
                        type: array
                        items:
                          type: string
                      until:
                        type: string
                        format: date-time
                      pauseSeconds:
                        type: integer
                      over:
                        type: boolean
                    required:
                    - roles
                    - until
                    - pauseSeconds
                  setback:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      reason:
                        type: string
                      message:
                        type: string
                    required:
                    - reason
                    - message
                  fixtures:
                    type: string
                  lastOrder:
                    type: string
                  startedAt:
                    type: string
                    format: date-time
                  endedAt:
                    type: string
                    format: date-time
                  history:
                    type: array
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        time:
                          type: string
                          format: date-time
                        blame:
                          type: string
                          enum:
                          - Machine
                          - Manifest
                          - Nobody
                          - Program
                        cause:
                          type: string
                        action:
                          type: string
                        pod:
                          type: string
                        node:
                          type: string
                        exitCode:
                          type: integer
                        ofNode:
                          type: boolean
                        role:
                          type: string
                        rank:
                          type: integer
                        attempt:
                          type: integer
                        attemptCause:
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
                        container:
                          type: string
                        run:
                          type: integer
                      required:
                      - time
                      - blame
                      - cause
                      - action
                  pods:
                    type: object
                    additionalProperties:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        pending:
                          type: integer
                        running:
                          type: integer
                        ready:
                          type: integer
                        terminating:
                          type: integer
                        readyPartitions:
                          type: integer
                  interrupted:
                    type: object
                    additionalProperties:
                      type: string
                      pattern: ^[0-9]{1,9}([-,][0-9]{1,9})*$
                  disruptedUntil:
                    type: string
                    format: date-time
                  skipsWait:
                    type: boolean
                  attemptIsUnused:
                    type: boolean
                  claimedGpus:
                    type: object
                    additionalProperties:
                      type: integer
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
                  excusedRestarts:
                    type: integer
                  quickRetries:
                    type: integer
                  quickRetryIn:
                    type: integer
                  reshapedAt:
                    type: string
                    format: date-time
                  partitions:
                    type: array
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        role:
                          type: string
                        number:
                          type: integer
                        restarts:
                          type: integer
                        retries:
                          type: integer
                        failures:
                          type: integer
                        unconfirmed:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                          properties:
                            until:
                              type: string
                              format: date-time
                            retries:
                              type: integer
                          required:
                          - until
                          - retries
                        excusedCrashes:
                          type: integer
                        startedAt:
                          type: string
                          format: date-time
                      required:
                      - role
                      - number
                  restarts:
                    type: integer
                  rule:
                    type: string
              suspendedForQueue:
                type: boolean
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
              restarts:
                type: integer
              restartsCountTowardsMax:
                type: integer
              terminalState:
                type: string
              replicatedJobsStatus:
                type: array
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    name:
                      type: string
                    ready:
                      type: integer
                    succeeded:
                      type: integer
                    failed:
                      type: integer
                    active:
                      type: integer
                    suspended:
                      type: integer
                    jobRestarts:
                      type: array
                      items:
                        type: integer
                    jobRestartsCountTowardsMax:
                      type: array
                      items:
                        type: integer
                  required:
                  - name
                  - ready
                  - succeeded
                  - failed
                  - active
                  - suspended
          spec:
            type: object
            x-kubernetes-preserve-unknown-fields: true
            properties:
              replicatedJobs:
                type: array
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    name:
                      type: string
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
                            name:
                              type: string
                            creationTimestamp:
                              type: string
                        spec:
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
                            parallelism:
                              type: integer
                              minimum: 0
                              maximum: 2147483647
                            completions:
                              type: integer
                              minimum: 0
                              maximum: 2147483647
                            completionMode:
                              type: string
                              enum:
                              - Indexed
                              - NonIndexed
                              default: Indexed
                            backoffLimit:
                              type: integer
                              minimum: 0
                              maximum: 2147483647
                            activeDeadlineSeconds:
                              type: integer
                              minimum: 0
                            podFailurePolicy:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                              properties:
                                rules:
                                  type: array
                                  items:
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                    properties:
                                      action:
                                        type: string
                                        enum:
                                        - Count
                                        - FailIndex
                                        - FailJob
                                        - Ignore
                                      onExitCodes:
                                        type: object
                                        x-kubernetes-preserve-unknown-fields: true
                                        properties:
                                          operator:
                                            type: string
                                            enum:
                                            - In
                                            - NotIn
                                          values:
                                            type: array
                                            items:
                                              type: integer
                                          containerName:
                                            type: string
                                        required:
                                        - operator
                                        - values
                                      onPodConditions:
                                        type: array
                                        items:
                                          type: object
                                          x-kubernetes-preserve-unknown-fields: true
                                          properties:
                                            type:
                                              type: string
                                            status:
                                              type: string
                                              default: 'True'
                                          required:
                                          - type
                                    required:
                                    - action
                            podReplacementPolicy:
                              type: string
                    replicas:
                      type: integer
                      minimum: 0
                      maximum: 2147483647
                      default: 1
                    groupName:
                      type: string
                      default: default
                    dependsOn:
                      type: array
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          name:
                            type: string
                          status:
                            type: string
                            enum:
                            - Complete
                            - Ready
                        required:
                        - name
                        - status
                      maxItems: 5
                  required:
                  - name
                  - template
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - name
              network:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  enableDNSHostnames:
                    type: boolean
                    default: true
                  subdomain:
                    type: string
                  publishNotReadyAddresses:
                    type: boolean
                    default: true
              successPolicy:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  operator:
                    type: string
                    enum:
                    - All
                    - Any
                    default: All
                  targetReplicatedJobs:
                    type: array
                    items:
                      type: string
              failurePolicy:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  maxRestarts:
                    type: integer
                    minimum: 0
                    maximum: 2147483647
                  restartStrategy:
                    type: string
                    enum:
                    - BlockingRecreate
                    - InPlaceRestart
                    - Recreate
                    default: Recreate
                  rules:
                    type: array
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        action:
                          type: string
                          enum:
                          - FailJobSet
                          - RestartJob
                          - RestartJobAndIgnoreMaxRestarts
                          - RestartJobSet
                          - RestartJobSetAndIgnoreMaxRestarts
                        name:
                          type: string
                        onJobFailureReasons:
                          type: array
                          items:
                            type: string
                            enum:
                            - BackoffLimitExceeded
                            - DeadlineExceeded
                            - FailedIndexes
                            - MaxFailedIndexesExceeded
                            - PodFailurePolicy
                        onJobFailureMessagePatterns:
                          type: array
                          items:
                            type: string
                        targetReplicatedJobs:
                          type: array
                          items:
                            type: string
                      required:
                      - action
              startupPolicy:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  startupPolicyOrder:
                    type: string
                    enum:
                    - AnyOrder
                    - InOrder
                    default: AnyOrder
              suspend:
                type: boolean
              coordinator:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  replicatedJob:
                    type: string
                  jobIndex:
                    type: integer
                    minimum: 0
                    maximum: 2147483647
                  podIndex:
                    type: integer
                    minimum: 0
                    maximum: 2147483647
                required:
                - replicatedJob
              managedBy:
                type: string
              ttlSecondsAfterFinished:
                type: integer
                minimum: 0
                maximum: 2147483647
              volumeClaimPolicies:
                type: array
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    templates:
                      type: array
                      items:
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
                              name:
                                type: string
                              creationTimestamp:
                                type: string
                          spec:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          apiVersion:
                            type: string
                          kind:
                            type: string
                          status:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                      maxItems: 50
                    retentionPolicy:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        whenDeleted:
                          type: string
                          enum:
                          - Delete
                          - Retain
                          default: Delete
                maxItems: 50
          runBy:
            type: string
            default: muster
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: TerminalState
      jsonPath: .status.terminalState
      type: string
    - name: Restarts
      jsonPath: .status.restarts
      type: integer
    - name: Suspended
      jsonPath: .status.conditions[?(@.type=="Suspended")].status
      type: string
    - name: Age
      jsonPath: .metadata.creationTimestamp
      type: date

# Written by charts/generate.py. Edit the Python source instead.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: trainjobs.trainer.kubeflow.org
  labels:
    app.kubernetes.io/managed-by: muster
spec:
  group: trainer.kubeflow.org
  scope: Namespaced
  names:
    kind: TrainJob
    plural: trainjobs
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
              jobsStatus:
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
              runtime:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  spec:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      mlPolicy:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          numNodes:
                            type: integer
                            minimum: 1
                            maximum: 2147483647
                          torch:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                            properties:
                              envInjection:
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                                properties:
                                  targets:
                                    type: array
                                    items:
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                      properties:
                                        jobName:
                                          type: string
                                          minLength: 1
                                          maxLength: 253
                                        containerNames:
                                          type: array
                                          items:
                                            type: string
                                      required:
                                      - jobName
                          mpi:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                            properties:
                              numProcPerNode:
                                type: integer
                                minimum: 1
                                maximum: 2147483647
                                default: 1
                              mpiImplementation:
                                type: string
                                enum:
                                - ''
                                - OpenMPI
                                default: OpenMPI
                              sshAuthMountPath:
                                type: string
                                default: /root/.ssh
                              runLauncherAsNode:
                                type: boolean
                          jax:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                            properties: {}
                          xgboost:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                            properties: {}
                          flux:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-validations:
                        - rule: '(has(self.torch) ? 1 : 0) + (has(self.mpi) ? 1 : 0) + (has(self.jax) ? 1 : 0) + (has(self.xgboost) ? 1 : 0) + (has(self.flux) ? 1 : 0) <= 1'
                          message: set only one of torch, mpi, jax, xgboost, flux
                      podGroupPolicy:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          coscheduling:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                            properties: {}
                          volcano:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                            properties:
                              networkTopology:
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                                properties:
                                  mode:
                                    type: string
                                    enum:
                                    - hard
                                    - soft
                                    default: hard
                                  highestTierAllowed:
                                    type: integer
                                    minimum: 0
                                    maximum: 2147483647
                                  highestTierName:
                                    type: string
                                    maxLength: 253
                                x-kubernetes-validations:
                                - rule: '!has(self.highestTierAllowed) || self.?highestTierName.orValue('''') == '''''
                                  message: give highestTierAllowed or highestTierName, and not both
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
                  ignored:
                    type: array
                    items:
                      type: string
                  unreadable:
                    type: string
                required:
                - spec
                x-kubernetes-map-type: atomic
          spec:
            type: object
            x-kubernetes-preserve-unknown-fields: true
            properties:
              runtimeRef:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  name:
                    type: string
                    minLength: 1
                    maxLength: 253
                  apiGroup:
                    type: string
                    enum:
                    - trainer.kubeflow.org
                    default: trainer.kubeflow.org
                  kind:
                    type: string
                    enum:
                    - ClusterTrainingRuntime
                    - TrainingRuntime
                    default: ClusterTrainingRuntime
                required:
                - name
                x-kubernetes-validations:
                - rule: self == oldSelf
                  message: runtimeRef cannot be changed; submit another TrainJob
              trainer:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  image:
                    type: string
                  command:
                    type: array
                    items:
                      type: string
                  args:
                    type: array
                    items:
                      type: string
                  env:
                    type: array
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  numNodes:
                    type: integer
                    minimum: 1
                    maximum: 2147483647
                  numProcPerNode:
                    type: integer
                    minimum: 1
                    maximum: 2147483647
                  resourcesPerNode:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      requests:
                        type: object
                        additionalProperties:
                          x-kubernetes-int-or-string: true
                          anyOf:
                          - type: integer
                          - type: string
                          pattern: ^\+?([0-9]{1,400}(?:\.[0-9]{0,400})?|\.[0-9]{1,400})([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,19})?$
                          minimum: 0
                      limits:
                        type: object
                        additionalProperties:
                          x-kubernetes-int-or-string: true
                          anyOf:
                          - type: integer
                          - type: string
                          pattern: ^\+?([0-9]{1,400}(?:\.[0-9]{0,400})?|\.[0-9]{1,400})([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,19})?$
                          minimum: 0
                      claims:
                        type: array
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
              initializer:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  dataset:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      storageUri:
                        type: string
                      env:
                        type: array
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      secretRef:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          name:
                            type: string
                            minLength: 1
                            maxLength: 253
                        required:
                        - name
                  model:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      storageUri:
                        type: string
                      env:
                        type: array
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      secretRef:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          name:
                            type: string
                            minLength: 1
                            maxLength: 253
                        required:
                        - name
              runtimePatches:
                type: array
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    manager:
                      type: string
                      minLength: 1
                      maxLength: 253
                    time:
                      type: string
                      format: date-time
                    trainingRuntimeSpec:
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
                              properties:
                                replicatedJobs:
                                  type: array
                                  items:
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                    properties:
                                      name:
                                        type: string
                                        minLength: 1
                                        maxLength: 253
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
                                                    properties:
                                                      serviceAccountName:
                                                        type: string
                                                      volumes:
                                                        type: array
                                                        items:
                                                          type: object
                                                          x-kubernetes-preserve-unknown-fields: true
                                                      initContainers:
                                                        type: array
                                                        items:
                                                          type: object
                                                          x-kubernetes-preserve-unknown-fields: true
                                                          properties:
                                                            name:
                                                              type: string
                                                              minLength: 1
                                                              maxLength: 253
                                                            env:
                                                              type: array
                                                              items:
                                                                type: object
                                                                x-kubernetes-preserve-unknown-fields: true
                                                            volumeMounts:
                                                              type: array
                                                              items:
                                                                type: object
                                                                x-kubernetes-preserve-unknown-fields: true
                                                            securityContext:
                                                              type: object
                                                              x-kubernetes-preserve-unknown-fields: true
                                                          required:
                                                          - name
                                                      containers:
                                                        type: array
                                                        items:
                                                          type: object
                                                          x-kubernetes-preserve-unknown-fields: true
                                                          properties:
                                                            name:
                                                              type: string
                                                              minLength: 1
                                                              maxLength: 253
                                                            env:
                                                              type: array
                                                              items:
                                                                type: object
                                                                x-kubernetes-preserve-unknown-fields: true
                                                            volumeMounts:
                                                              type: array
                                                              items:
                                                                type: object
                                                                x-kubernetes-preserve-unknown-fields: true
                                                            securityContext:
                                                              type: object
                                                              x-kubernetes-preserve-unknown-fields: true
                                                          required:
                                                          - name
                                                      imagePullSecrets:
                                                        type: array
                                                        items:
                                                          type: object
                                                          x-kubernetes-preserve-unknown-fields: true
                                                      securityContext:
                                                        type: object
                                                        x-kubernetes-preserve-unknown-fields: true
                                                      nodeSelector:
                                                        type: object
                                                        additionalProperties:
                                                          type: string
                                                      affinity:
                                                        type: object
                                                        x-kubernetes-preserve-unknown-fields: true
                                                      tolerations:
                                                        type: array
                                                        items:
                                                          type: object
                                                          x-kubernetes-preserve-unknown-fields: true
                                                      schedulingGates:
                                                        type: array
                                                        items:
                                                          type: object
                                                          x-kubernetes-preserve-unknown-fields: true
                                                      terminationGracePeriodSeconds:
                                                        type: integer
                                    required:
                                    - name
                                  maxItems: 100
                  required:
                  - manager
                maxItems: 16
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - manager
              suspend:
                type: boolean
              activeDeadlineSeconds:
                type: integer
                minimum: 1
                maximum: 2147483647
              managedBy:
                type: string
                default: trainer.kubeflow.org/trainjob-controller
            required:
            - runtimeRef
          runBy:
            type: string
            default: muster
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: State
      jsonPath: .status.conditions[-1:].type
      type: string
    - name: Phase
      jsonPath: .status.muster.phase
      type: string
    - name: Age
      jsonPath: .metadata.creationTimestamp
      type: date
    - name: Runtime
      jsonPath: .spec.runtimeRef.name
      type: string
      priority: 1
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
              jobsStatus:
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
              runtime:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  spec:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      mlPolicy:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          numNodes:
                            type: integer
                            minimum: 1
                            maximum: 2147483647
                          torch:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                            properties:
                              envInjection:
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                                properties:
                                  targets:
                                    type: array
                                    items:
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                      properties:
                                        jobName:
                                          type: string
                                          minLength: 1
                                          maxLength: 253
                                        containerNames:
                                          type: array
                                          items:
                                            type: string
                                      required:
                                      - jobName
                          mpi:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                            properties:
                              numProcPerNode:
                                type: integer
                                minimum: 1
                                maximum: 2147483647
                                default: 1
                              mpiImplementation:
                                type: string
                                enum:
                                - ''
                                - OpenMPI
                                default: OpenMPI
                              sshAuthMountPath:
                                type: string
                                default: /root/.ssh
                              runLauncherAsNode:
                                type: boolean
                          jax:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                            properties: {}
                          xgboost:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                            properties: {}
                          flux:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                        x-kubernetes-validations:
                        - rule: '(has(self.torch) ? 1 : 0) + (has(self.mpi) ? 1 : 0) + (has(self.jax) ? 1 : 0) + (has(self.xgboost) ? 1 : 0) + (has(self.flux) ? 1 : 0) <= 1'
                          message: set only one of torch, mpi, jax, xgboost, flux
                      podGroupPolicy:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          coscheduling:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                            properties: {}
                          volcano:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                            properties:
                              networkTopology:
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                                properties:
                                  mode:
                                    type: string
                                    enum:
                                    - hard
                                    - soft
                                    default: hard
                                  highestTierAllowed:
                                    type: integer
                                    minimum: 0
                                    maximum: 2147483647
                                  highestTierName:
                                    type: string
                                    maxLength: 253
                                x-kubernetes-validations:
                                - rule: '!has(self.highestTierAllowed) || self.?highestTierName.orValue('''') == '''''
                                  message: give highestTierAllowed or highestTierName, and not both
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
                  ignored:
                    type: array
                    items:
                      type: string
                  unreadable:
                    type: string
                required:
                - spec
                x-kubernetes-map-type: atomic
          spec:
            type: object
            x-kubernetes-preserve-unknown-fields: true
            properties:
              runtimeRef:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  name:
                    type: string
                    minLength: 1
                    maxLength: 253
                  apiGroup:
                    type: string
                    enum:
                    - trainer.kubeflow.org
                    default: trainer.kubeflow.org
                  kind:
                    type: string
                    enum:
                    - ClusterTrainingRuntime
                    - TrainingRuntime
                    default: ClusterTrainingRuntime
                required:
                - name
                x-kubernetes-validations:
                - rule: self == oldSelf
                  message: runtimeRef cannot be changed; submit another TrainJob
              trainer:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  image:
                    type: string
                  command:
                    type: array
                    items:
                      type: string
                  args:
                    type: array
                    items:
                      type: string
                  env:
                    type: array
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  numNodes:
                    type: integer
                    minimum: 1
                    maximum: 2147483647
                  numProcPerNode:
                    type: integer
                    minimum: 1
                    maximum: 2147483647
                  resourcesPerNode:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      requests:
                        type: object
                        additionalProperties:
                          x-kubernetes-int-or-string: true
                          anyOf:
                          - type: integer
                          - type: string
                          pattern: ^\+?([0-9]{1,400}(?:\.[0-9]{0,400})?|\.[0-9]{1,400})([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,19})?$
                          minimum: 0
                      limits:
                        type: object
                        additionalProperties:
                          x-kubernetes-int-or-string: true
                          anyOf:
                          - type: integer
                          - type: string
                          pattern: ^\+?([0-9]{1,400}(?:\.[0-9]{0,400})?|\.[0-9]{1,400})([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,19})?$
                          minimum: 0
                      claims:
                        type: array
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
              initializer:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  dataset:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      storageUri:
                        type: string
                      env:
                        type: array
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      secretRef:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          name:
                            type: string
                            minLength: 1
                            maxLength: 253
                        required:
                        - name
                  model:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      storageUri:
                        type: string
                      env:
                        type: array
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      secretRef:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          name:
                            type: string
                            minLength: 1
                            maxLength: 253
                        required:
                        - name
              runtimePatches:
                type: array
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    manager:
                      type: string
                      minLength: 1
                      maxLength: 253
                    time:
                      type: string
                      format: date-time
                    trainingRuntimeSpec:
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
                              properties:
                                replicatedJobs:
                                  type: array
                                  items:
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                    properties:
                                      name:
                                        type: string
                                        minLength: 1
                                        maxLength: 253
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
                                                    properties:
                                                      serviceAccountName:
                                                        type: string
                                                      volumes:
                                                        type: array
                                                        items:
                                                          type: object
                                                          x-kubernetes-preserve-unknown-fields: true
                                                      initContainers:
                                                        type: array
                                                        items:
                                                          type: object
                                                          x-kubernetes-preserve-unknown-fields: true
                                                          properties:
                                                            name:
                                                              type: string
                                                              minLength: 1
                                                              maxLength: 253
                                                            env:
                                                              type: array
                                                              items:
                                                                type: object
                                                                x-kubernetes-preserve-unknown-fields: true
                                                            volumeMounts:
                                                              type: array
                                                              items:
                                                                type: object
                                                                x-kubernetes-preserve-unknown-fields: true
                                                            securityContext:
                                                              type: object
                                                              x-kubernetes-preserve-unknown-fields: true
                                                          required:
                                                          - name
                                                      containers:
                                                        type: array
                                                        items:
                                                          type: object
                                                          x-kubernetes-preserve-unknown-fields: true
                                                          properties:
                                                            name:
                                                              type: string
                                                              minLength: 1
                                                              maxLength: 253
                                                            env:
                                                              type: array
                                                              items:
                                                                type: object
                                                                x-kubernetes-preserve-unknown-fields: true
                                                            volumeMounts:
                                                              type: array
                                                              items:
                                                                type: object
                                                                x-kubernetes-preserve-unknown-fields: true
                                                            securityContext:
                                                              type: object
                                                              x-kubernetes-preserve-unknown-fields: true
                                                          required:
                                                          - name
                                                      imagePullSecrets:
                                                        type: array
                                                        items:
                                                          type: object
                                                          x-kubernetes-preserve-unknown-fields: true
                                                      securityContext:
                                                        type: object
                                                        x-kubernetes-preserve-unknown-fields: true
                                                      nodeSelector:
                                                        type: object
                                                        additionalProperties:
                                                          type: string
                                                      affinity:
                                                        type: object
                                                        x-kubernetes-preserve-unknown-fields: true
                                                      tolerations:
                                                        type: array
                                                        items:
                                                          type: object
                                                          x-kubernetes-preserve-unknown-fields: true
                                                      schedulingGates:
                                                        type: array
                                                        items:
                                                          type: object
                                                          x-kubernetes-preserve-unknown-fields: true
                                                      terminationGracePeriodSeconds:
                                                        type: integer
                                    required:
                                    - name
                                  maxItems: 100
                  required:
                  - manager
                maxItems: 16
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - manager
              suspend:
                type: boolean
              activeDeadlineSeconds:
                type: integer
                minimum: 1
                maximum: 2147483647
              managedBy:
                type: string
                default: trainer.kubeflow.org/trainjob-controller
            required:
            - runtimeRef
          runBy:
            type: string
            default: muster
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: State
      jsonPath: .status.conditions[-1:].type
      type: string
    - name: Phase
      jsonPath: .status.muster.phase
      type: string
    - name: Age
      jsonPath: .metadata.creationTimestamp
      type: date
    - name: Runtime
      jsonPath: .spec.runtimeRef.name
      type: string
      priority: 1

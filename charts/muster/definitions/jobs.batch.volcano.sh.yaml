# Written by charts/generate.py. Edit the Python source instead.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: jobs.batch.volcano.sh
  labels:
    app.kubernetes.io/managed-by: muster
spec:
  group: batch.volcano.sh
  scope: Namespaced
  names:
    kind: Job
    plural: jobs
    shortNames:
    - vcjob
    - vj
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
              state:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  phase:
                    type: string
                  message:
                    type: string
                  lastTransitionTime:
                    type: string
                    format: date-time
              conditions:
                type: array
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    status:
                      type: string
                    lastTransitionTime:
                      type: string
                      format: date-time
                  required:
                  - status
              minAvailable:
                type: integer
              pending:
                type: integer
              running:
                type: integer
              succeeded:
                type: integer
              failed:
                type: integer
              terminating:
                type: integer
              taskStatusCount:
                type: object
                additionalProperties:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    phase:
                      type: object
                      additionalProperties:
                        type: integer
              version:
                type: integer
              retryCount:
                type: integer
              runningDuration:
                type: string
              controlledResources:
                type: object
                additionalProperties:
                  type: string
              firstReplicas:
                type: object
                additionalProperties:
                  type: integer
          spec:
            type: object
            x-kubernetes-preserve-unknown-fields: true
            properties:
              tasks:
                type: array
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    name:
                      type: string
                      maxLength: 63
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?)?$
                    replicas:
                      type: integer
                      minimum: 0
                      maximum: 2147483647
                    minAvailable:
                      type: integer
                      minimum: 0
                      maximum: 2147483647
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
                    policies:
                      type: array
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                        properties:
                          action:
                            type: string
                            enum:
                            - AbortJob
                            - CompleteJob
                            - RestartJob
                            - RestartPartition
                            - RestartPod
                            - RestartTask
                            - ResumeJob
                            - TerminateJob
                          event:
                            type: string
                            enum:
                            - '*'
                            - JobUpdated
                            - PodEvicted
                            - PodFailed
                            - PodPending
                            - TaskCompleted
                            - TaskFailed
                            - Unknown
                          events:
                            type: array
                            items:
                              type: string
                              enum:
                              - '*'
                              - JobUpdated
                              - PodEvicted
                              - PodFailed
                              - PodPending
                              - TaskCompleted
                              - TaskFailed
                              - Unknown
                            maxItems: 8
                          exitCode:
                            type: integer
                          timeout:
                            type: string
                            maxLength: 253
                        required:
                        - action
                        x-kubernetes-validations:
                        - rule: has(self.exitCode) != (has(self.event) || has(self.events) && size(self.events) > 0)
                          message: a policy answers either events or an exitCode; give one of them
                        - rule: '!has(self.exitCode) || self.exitCode != 0'
                          message: exitCode 0 is a success; use the event TaskCompleted
                      maxItems: 32
                      x-kubernetes-validations:
                      - rule: '[''*'', ''PodFailed'', ''PodEvicted'', ''PodPending'', ''TaskCompleted'', ''TaskFailed'', ''Unknown'', ''JobUpdated''].all(e, size(self.filter(p, (has(p.event) && p.event == e || has(p.events) && e in p.events))) <= 1)'
                        message: two policies answer the same event; remove one
                      - rule: '![''*''].exists(e, self.exists(p, (has(p.event) && p.event == e || has(p.events) && e in p.events))) || ![''PodFailed'', ''PodEvicted'', ''PodPending'', ''TaskCompleted'', ''TaskFailed'', ''Unknown'', ''JobUpdated''].exists(e, self.exists(p, (has(p.event) && p.event == e || has(p.events) && e in p.events)))'
                        message: '''*'' answers every event; remove it, or the other events'
                      - rule: self.all(p, !has(p.exitCode) || self.exists_one(q, q.?exitCode.orValue(0) == p.exitCode))
                        message: two policies answer the same exitCode; remove one
                    maxRetry:
                      type: integer
                      minimum: 0
                      maximum: 2147483647
                    dependsOn:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        name:
                          type: array
                          items:
                            type: string
                            maxLength: 63
                            pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?)?$
                          maxItems: 1024
                        iteration:
                          type: string
                          enum:
                          - all
                          - any
                    partitionPolicy:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        totalPartitions:
                          type: integer
                          minimum: 1
                          maximum: 2147483647
                        partitionSize:
                          type: integer
                          minimum: 1
                          maximum: 2147483647
                        minPartitions:
                          type: integer
                          minimum: 0
                          maximum: 2147483647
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
                      required:
                      - totalPartitions
                      - partitionSize
                  x-kubernetes-validations:
                  - rule: self.?minAvailable.orValue(0) <= self.?replicas.orValue(0)
                    message: minAvailable is above the task's replicas; lower it
                  - rule: '!has(self.partitionPolicy) || self.?replicas.orValue(0) == self.partitionPolicy.totalPartitions * self.partitionPolicy.partitionSize'
                    message: replicas must be totalPartitions times partitionSize; change one of them
                minItems: 1
                maxItems: 1024
              queue:
                type: string
                maxLength: 253
                default: default
              schedulerName:
                type: string
                maxLength: 253
                default: volcano
              priorityClassName:
                type: string
                maxLength: 253
              minAvailable:
                type: integer
                minimum: 0
                maximum: 2147483647
              minSuccess:
                type: integer
                minimum: 1
                maximum: 2147483647
              maxRetry:
                type: integer
                minimum: 0
                maximum: 2147483647
                default: 3
              ttlSecondsAfterFinished:
                type: integer
                minimum: 0
                maximum: 2147483647
              runningEstimate:
                type: string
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
              policies:
                type: array
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    action:
                      type: string
                      enum:
                      - AbortJob
                      - CompleteJob
                      - RestartJob
                      - RestartPartition
                      - RestartPod
                      - RestartTask
                      - ResumeJob
                      - TerminateJob
                    event:
                      type: string
                      enum:
                      - '*'
                      - JobUpdated
                      - PodEvicted
                      - PodFailed
                      - PodPending
                      - TaskCompleted
                      - TaskFailed
                      - Unknown
                    events:
                      type: array
                      items:
                        type: string
                        enum:
                        - '*'
                        - JobUpdated
                        - PodEvicted
                        - PodFailed
                        - PodPending
                        - TaskCompleted
                        - TaskFailed
                        - Unknown
                      maxItems: 8
                    exitCode:
                      type: integer
                    timeout:
                      type: string
                      maxLength: 253
                  required:
                  - action
                  x-kubernetes-validations:
                  - rule: has(self.exitCode) != (has(self.event) || has(self.events) && size(self.events) > 0)
                    message: a policy answers either events or an exitCode; give one of them
                  - rule: '!has(self.exitCode) || self.exitCode != 0'
                    message: exitCode 0 is a success; use the event TaskCompleted
                maxItems: 263
                x-kubernetes-validations:
                - rule: '[''*'', ''PodFailed'', ''PodEvicted'', ''PodPending'', ''TaskCompleted'', ''TaskFailed'', ''Unknown'', ''JobUpdated''].all(e, size(self.filter(p, (has(p.event) && p.event == e || has(p.events) && e in p.events))) <= 1)'
                  message: two policies answer the same event; remove one
                - rule: '![''*''].exists(e, self.exists(p, (has(p.event) && p.event == e || has(p.events) && e in p.events))) || ![''PodFailed'', ''PodEvicted'', ''PodPending'', ''TaskCompleted'', ''TaskFailed'', ''Unknown'', ''JobUpdated''].exists(e, self.exists(p, (has(p.event) && p.event == e || has(p.events) && e in p.events)))'
                  message: '''*'' answers every event; remove it, or the other events'
                - rule: self.all(p, !has(p.exitCode) || self.exists_one(q, q.?exitCode.orValue(0) == p.exitCode))
                  message: two policies answer the same exitCode; remove one
              plugins:
                type: object
                additionalProperties:
                  type: array
                  items:
                    type: string
                maxProperties: 16
              volumes:
                type: array
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    mountPath:
                      type: string
                      maxLength: 1024
                      pattern: ^[^:]+$
                    volumeClaimName:
                      type: string
                      maxLength: 253
                    volumeClaim:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  required:
                  - mountPath
                  x-kubernetes-validations:
                  - rule: has(self.volumeClaim) != (self.?volumeClaimName.orValue('') != '')
                    message: give either volumeClaimName, of a claim that exists, or volumeClaim, for a new one
                maxItems: 256
                x-kubernetes-validations:
                - rule: size(self) > 64 || [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32, 33, 34, 35, 36, 37, 38, 39, 40, 41, 42, 43, 44, 45, 46, 47, 48, 49, 50, 51, 52, 53, 54, 55, 56, 57, 58, 59, 60, 61, 62, 63].all(i, i >= size(self) || !has(self[i].mountPath) || self[i].mountPath == '' || self.exists_one(u, has(u.mountPath) && u.mountPath == self[i].mountPath))
                  message: two volumes have the same mountPath; change one
            required:
            - tasks
            x-kubernetes-validations:
            - rule: size(self.tasks) > 64 || [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32, 33, 34, 35, 36, 37, 38, 39, 40, 41, 42, 43, 44, 45, 46, 47, 48, 49, 50, 51, 52, 53, 54, 55, 56, 57, 58, 59, 60, 61, 62, 63].all(i, i >= size(self.tasks) || !has(self.tasks[i].name) || self.tasks[i].name == '' || self.tasks.exists_one(u, has(u.name) && u.name == self.tasks[i].name))
              message: two tasks have the same name; rename one
            - rule: self.?minAvailable.orValue(0) <= self.tasks.map(t, t.?replicas.orValue(0)).sum()
              message: minAvailable is above the replicas of all tasks together; lower it
            - rule: self.tasks.map(t, t.?replicas.orValue(0)).sum() <= 10000
              message: a gang may have 10000 pods; lower its replicas
            - rule: '(has(self.queue) ? [self.queue] : []) == (has(oldSelf.queue) ? [oldSelf.queue] : [])'
              message: queue cannot change, unlike replicas, minAvailable and priorityClassName; delete the job and create it again
            - rule: '(has(self.schedulerName) ? [self.schedulerName] : []) == (has(oldSelf.schedulerName) ? [oldSelf.schedulerName] : [])'
              message: schedulerName cannot change, unlike replicas, minAvailable and priorityClassName; delete the job and create it again
            - rule: '(has(self.maxRetry) ? [self.maxRetry] : []) == (has(oldSelf.maxRetry) ? [oldSelf.maxRetry] : [])'
              message: maxRetry cannot change, unlike replicas, minAvailable and priorityClassName; delete the job and create it again
            - rule: '(has(self.minSuccess) ? [self.minSuccess] : []) == (has(oldSelf.minSuccess) ? [oldSelf.minSuccess] : [])'
              message: minSuccess cannot change, unlike replicas, minAvailable and priorityClassName; delete the job and create it again
            - rule: '(has(self.ttlSecondsAfterFinished) ? [self.ttlSecondsAfterFinished] : []) == (has(oldSelf.ttlSecondsAfterFinished) ? [oldSelf.ttlSecondsAfterFinished] : [])'
              message: ttlSecondsAfterFinished cannot change, unlike replicas, minAvailable and priorityClassName; delete the job and create it again
            - rule: '(has(self.policies) ? [self.policies] : []) == (has(oldSelf.policies) ? [oldSelf.policies] : [])'
              message: policies cannot change, unlike replicas, minAvailable and priorityClassName; delete the job and create it again
            - rule: '(has(self.plugins) ? [self.plugins] : []) == (has(oldSelf.plugins) ? [oldSelf.plugins] : [])'
              message: plugins cannot change, unlike replicas, minAvailable and priorityClassName; delete the job and create it again
            - rule: '(has(self.volumes) ? [self.volumes] : []) == (has(oldSelf.volumes) ? [oldSelf.volumes] : [])'
              message: volumes cannot change, unlike replicas, minAvailable and priorityClassName; delete the job and create it again
            - rule: 'self.tasks.map(t, has(t.name) ? [t.name] : []) == oldSelf.tasks.map(t, has(t.name) ? [t.name] : [])'
              message: tasks[].name cannot change, unlike replicas, minAvailable and priorityClassName; delete the job and create it again
            - rule: 'self.tasks.map(t, has(t.template) ? [t.template] : []) == oldSelf.tasks.map(t, has(t.template) ? [t.template] : [])'
              message: tasks[].template cannot change, unlike replicas, minAvailable and priorityClassName; delete the job and create it again
            - rule: 'self.tasks.map(t, has(t.policies) ? [t.policies] : []) == oldSelf.tasks.map(t, has(t.policies) ? [t.policies] : [])'
              message: tasks[].policies cannot change, unlike replicas, minAvailable and priorityClassName; delete the job and create it again
            - rule: 'self.tasks.map(t, has(t.maxRetry) ? [t.maxRetry] : []) == oldSelf.tasks.map(t, has(t.maxRetry) ? [t.maxRetry] : [])'
              message: tasks[].maxRetry cannot change, unlike replicas, minAvailable and priorityClassName; delete the job and create it again
            - rule: 'self.tasks.map(t, has(t.dependsOn) ? [t.dependsOn] : []) == oldSelf.tasks.map(t, has(t.dependsOn) ? [t.dependsOn] : [])'
              message: tasks[].dependsOn cannot change, unlike replicas, minAvailable and priorityClassName; delete the job and create it again
        x-kubernetes-validations:
        - rule: '!has(self.spec) || self.spec.tasks.all(t, size(self.metadata.name) + (has(t.name) ? size(t.name) : size(''default0'')) + 2 + (t.?replicas.orValue(0) > 1 ? size(string(t.replicas - 1)) : 1) <= 63)'
          message: a pod's name, JOB-TASK-INDEX, would be over 63 characters; shorten the job's name or the task's
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Status
      jsonPath: .status.state.phase
      type: string
    - name: minAvailable
      jsonPath: .status.minAvailable
      type: integer
    - name: Runnings
      jsonPath: .status.running
      type: integer
    - name: Age
      jsonPath: .metadata.creationTimestamp
      type: date
    - name: Queue
      jsonPath: .spec.queue
      type: string
      priority: 1

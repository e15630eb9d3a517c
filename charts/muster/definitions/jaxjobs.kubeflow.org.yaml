# Written by charts/generate.py. Edit the Python source instead.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: jaxjobs.kubeflow.org
  labels:
    app.kubernetes.io/managed-by: muster
spec:
  group: kubeflow.org
  scope: Namespaced
  names:
    kind: JAXJob
    plural: jaxjobs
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
                    lastUpdateTime:
                      type: string
                      format: date-time
                    lastTransitionTime:
                      type: string
                      format: date-time
                  required:
                  - type
                  - status
              replicaStatuses:
                type: object
                additionalProperties:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    active:
                      type: integer
                    succeeded:
                      type: integer
                    failed:
                      type: integer
                    selector:
                      type: string
              startTime:
                type: string
                format: date-time
              completionTime:
                type: string
                format: date-time
              suspendedForQueue:
                type: boolean
          spec:
            type: object
            x-kubernetes-preserve-unknown-fields: true
            properties:
              runPolicy:
                type: object
                x-kubernetes-preserve-unknown-fields: true
                properties:
                  cleanPodPolicy:
                    type: string
                    enum:
                    - ''
                    - All
                    - None
                    - Running
                  backoffLimit:
                    type: integer
                    minimum: 0
                    maximum: 2147483647
                  suspend:
                    type: boolean
                  ttlSecondsAfterFinished:
                    type: integer
                    minimum: 0
                    maximum: 2147483647
                  activeDeadlineSeconds:
                    type: integer
                    minimum: 0
                  schedulingPolicy:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                    properties:
                      minAvailable:
                        type: integer
                        minimum: 0
                        maximum: 2147483647
                      queue:
                        type: string
                        maxLength: 253
                        x-kubernetes-validations:
                        - rule: self == oldSelf
                          message: it cannot change; submit the job again
                      priorityClass:
                        type: string
                  managedBy:
                    type: string
              jaxReplicaSpecs:
                type: object
                additionalProperties:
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
                    replicas:
                      type: integer
                      minimum: 0
                      maximum: 2147483647
                    restartPolicy:
                      type: string
                      enum:
                      - ''
                      - Always
                      - ExitCode
                      - Never
                      - OnFailure
                  required:
                  - template
                maxProperties: 8
            required:
            - jaxReplicaSpecs
        x-kubernetes-validations:
        - rule: self.spec.jaxReplicaSpecs.all(r, r.lowerAscii() in ['worker'])
          message: spec.jaxReplicaSpecs has the roles Worker, once each; use those
        - rule: self.spec.jaxReplicaSpecs.map(r, self.spec.jaxReplicaSpecs[r].?replicas.orValue(1)).sum() >= 1 && self.spec.jaxReplicaSpecs.map(r, self.spec.jaxReplicaSpecs[r].?replicas.orValue(1)).sum() <= 10000
          message: spec.jaxReplicaSpecs must have from 1 to 10000 pods; correct replicas
        - rule: self.metadata.name.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$')
          message: its name goes into host names; use a-z, 0-9 and hyphens, and begin with a letter
        - rule: self.spec.jaxReplicaSpecs.all(r, size(self.metadata.name) + size(r) + 2 + size(string(self.spec.jaxReplicaSpecs[r].?replicas.orValue(1) - 1)) <= 63)
          message: a pod's name would be over 63 characters; shorten the job's name
    subresources:
      status: {}
      scale:
        specReplicasPath: .spec.jaxReplicaSpecs.Worker.replicas
        statusReplicasPath: .status.replicaStatuses.Worker.active
        labelSelectorPath: .status.replicaStatuses.Worker.selector
    additionalPrinterColumns:
    - name: State
      jsonPath: .status.conditions[-1:].type
      type: string
    - name: Age
      jsonPath: .metadata.creationTimestamp
      type: date
    - name: Retries
      jsonPath: .status.muster.retries
      type: integer
      priority: 1
    - name: Disruptions
      jsonPath: .status.muster.disruptions
      type: integer
      priority: 1

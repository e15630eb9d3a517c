# Written by charts/generate.py. Edit src/muster/formats instead.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: muster-jobs
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups:
      - batch
      apiVersions:
      - '*'
      resources:
      - jobs
      operations:
      - UPDATE
  matchConditions:
  - name: by-a-user
    expression: oldObject.metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') != '' && !(authorizer.group('kueue.x-k8s.io').resource('workloads').subresource('status').namespace(request.namespace).check('patch').allowed())
  validations:
  - expression: '!oldObject.spec.suspend || object.spec.suspend'
    message: a queued Job is started by muster; `muster why` says what it waits for
    reason: Forbidden
  - expression: object.metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') != ''
    message: a Job cannot leave the queues; name another queue, or delete it
    reason: Forbidden
  - expression: oldObject.spec.suspend || object.metadata.?labels[?'kueue.x-k8s.io/queue-name'] == oldObject.metadata.?labels[?'kueue.x-k8s.io/queue-name']
    message: an admitted Job cannot change its queue; `muster hold` it first
    reason: Forbidden
  - expression: oldObject.spec.suspend || object.spec.?parallelism.orValue(0) <= oldObject.spec.?parallelism.orValue(0) && object.spec.?completions.orValue(0) <= oldObject.spec.?completions.orValue(0)
    message: an admitted Job cannot grow; `muster hold` it first
    reason: Forbidden
  - expression: object.metadata.?annotations[?'muster/undo'] == oldObject.metadata.?annotations[?'muster/undo']
    message: the annotation muster/undo is muster's; leave it as it is
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: muster-jobs
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
spec:
  policyName: muster-jobs
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: muster-workloads
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups:
      - kueue.x-k8s.io
      apiVersions:
      - '*'
      resources:
      - workloads
      operations:
      - CREATE
      - UPDATE
  matchConditions:
  - name: by-a-user
    expression: '!(authorizer.group(''kueue.x-k8s.io'').resource(''workloads'').subresource(''status'').namespace(request.namespace).check(''patch'').allowed() || (object == null || !has(object.metadata.ownerReferences) && !object.metadata.?labels[?''kueue.x-k8s.io/job-uid''].hasValue()) && (oldObject == null || !has(oldObject.metadata.ownerReferences) && !oldObject.metadata.?labels[?''kueue.x-k8s.io/job-uid''].hasValue()) && authorizer.group(''kueue.x-k8s.io'').resource(''workloads'').namespace(request.namespace).check(''create'').allowed())'
  validations:
  - expression: oldObject != null && object.metadata.?labels == oldObject.metadata.?labels && object.metadata.?annotations == oldObject.metadata.?annotations && object.metadata.?finalizers == oldObject.metadata.?finalizers && object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences && object.spec.all(field, field == 'active' || object.spec[?field] == oldObject.spec[?field]) && oldObject.spec.all(field, field == 'active' || object.spec[?field] == oldObject.spec[?field])
    message: a Workload is muster's record of a job, and you may set only its spec.active; edit the job instead
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: muster-workloads
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
spec:
  policyName: muster-workloads
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: muster-commands
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups:
      - bus.volcano.sh
      apiVersions:
      - '*'
      resources:
      - commands
      operations:
      - CREATE
      - UPDATE
  matchConditions:
  - name: by-a-user
    expression: '!(authorizer.group(''scheduling.volcano.sh'').resource(''queues'').check(''update'').allowed())'
  validations:
  - expression: object.?target.?kind.orValue('') != 'Queue'
    message: only those who may edit a Queue may send it a Command; ask a batch admin
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: muster-commands
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
spec:
  policyName: muster-commands
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: muster-clearml-jobs
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups:
      - batch
      apiVersions:
      - '*'
      resources:
      - jobs
      operations:
      - CREATE
      - UPDATE
  matchConditions:
  - name: by-a-user
    expression: (object.metadata.?labels[?'muster/clearml-task'].hasValue() || oldObject != null && oldObject.metadata.?labels[?'muster/clearml-task'].hasValue()) && !(authorizer.group('kueue.x-k8s.io').resource('workloads').subresource('status').namespace(request.namespace).check('patch').allowed())
  validations:
  - expression: oldObject != null
    message: only muster makes a Job labelled muster/clearml-task; enqueue the task in ClearML
    reason: Forbidden
  - expression: oldObject == null || object.metadata.?labels[?'muster/clearml-task'] == oldObject.metadata.?labels[?'muster/clearml-task'] && object.metadata.?annotations[?'muster/clearml-queue-id'] == oldObject.metadata.?annotations[?'muster/clearml-queue-id'] && object.metadata.?annotations[?'muster/clearml-queue'] == oldObject.metadata.?annotations[?'muster/clearml-queue'] && object.metadata.?annotations[?'muster/clearml-added'] == oldObject.metadata.?annotations[?'muster/clearml-added'] && object.metadata.?annotations[?'muster/clearml-disruptions'] == oldObject.metadata.?annotations[?'muster/clearml-disruptions'] && object.metadata.?annotations[?'muster/clearml-closed-at'] == oldObject.metadata.?annotations[?'muster/clearml-closed-at'] && object.metadata.?annotations[?'muster/clearml-disrupted'] == oldObject.metadata.?annotations[?'muster/clearml-disrupted'] && object.metadata.?annotations[?'muster/clearml-secret'] == oldObject.metadata.?annotations[?'muster/clearml-secret'] && object.metadata.?annotations[?'muster/once'] == oldObject.metadata.?annotations[?'muster/once'] && object.metadata.?annotations[?'muster/verdict'] == oldObject.metadata.?annotations[?'muster/verdict'] && object.metadata.?annotations[?'muster/verdict-text'] == oldObject.metadata.?annotations[?'muster/verdict-text'] && ('muster/clearml' in object.metadata.?finalizers.orValue([])) == ('muster/clearml' in oldObject.metadata.?finalizers.orValue([]))
    message: muster's labels, annotations and finalizer on a ClearML task's Job are its record; leave them as they are
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: muster-clearml-jobs
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
spec:
  policyName: muster-clearml-jobs
  validationActions:
  - Deny

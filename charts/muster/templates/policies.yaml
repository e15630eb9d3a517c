# Written by charts/generate.py. Edit the Python source instead.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: muster-submitters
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
    - apiGroups:
      - batch.volcano.sh
      apiVersions:
      - '*'
      resources:
      - jobs
      operations:
      - CREATE
      - UPDATE
    - apiGroups:
      - kubeflow.org
      apiVersions:
      - '*'
      resources:
      - pytorchjobs
      - tfjobs
      - xgboostjobs
      - jaxjobs
      - paddlejobs
      - mpijobs
      operations:
      - CREATE
      - UPDATE
    - apiGroups:
      - jobset.x-k8s.io
      apiVersions:
      - '*'
      resources:
      - jobsets
      operations:
      - CREATE
      - UPDATE
    - apiGroups:
      - trainer.kubeflow.org
      apiVersions:
      - '*'
      resources:
      - trainjobs
      operations:
      - CREATE
      - UPDATE
    - apiGroups:
      - ray.io
      apiVersions:
      - '*'
      resources:
      - rayjobs
      - rayclusters
      operations:
      - CREATE
      - UPDATE
  matchConditions:
  - name: applies
    expression: 'object.metadata.?annotations[?''muster/submitted-by''].hasValue() && object.metadata.?annotations[?''muster/submitted-by''] != (oldObject == null ? optional.of(request.userInfo.username) : oldObject.metadata.?annotations[?''muster/submitted-by''])'
  validations:
  - expression: 'false'
    message: muster writes the annotation muster/submitted-by; take it out of the manifest
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: muster-submitters
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
spec:
  policyName: muster-submitters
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
  - name: applies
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
  name: muster-new-jobs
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
  matchConditions:
  - name: applies
    expression: object.metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') != '' && object.spec.?managedBy.orValue('kubernetes.io/job-controller') == 'kubernetes.io/job-controller' && !(object.metadata.?ownerReferences.orValue([]).exists(r, r.?controller.orValue(false) && r.kind in ['JobSet', 'RayJob', 'TrainJob']) && (object.spec.?suspend.orValue(false) && !(object.metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') != '' || object.metadata.?annotations[?'scheduling.volcano.sh/queue-name'].orValue('') != '') || [object.spec.template].all(t, t.?spec.?schedulingGates.orValue([]).exists(g, g.name == 'muster/placement') && t.?metadata.?labels[?'muster/job-uid'].orValue(object.metadata.?uid.orValue('')) != object.metadata.?uid.orValue('')))) && !object.spec.?suspend.orValue(false) && !authorizer.group('kueue.x-k8s.io').resource('workloads').subresource('status').namespace(request.namespace).check('patch').allowed()
  validations:
  - expression: 'false'
    message: 'a queued Job is started by muster; submit it with spec.suspend: true'
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: muster-new-jobs
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
spec:
  policyName: muster-new-jobs
  validationActions:
  - Deny
---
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
  - name: applies
    expression: (oldObject.metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') != '' || oldObject.metadata.?annotations[?'muster/undo'].hasValue()) && object.spec.?managedBy.orValue('kubernetes.io/job-controller') == 'kubernetes.io/job-controller' && !((oldObject.metadata.?ownerReferences.orValue([]).exists(r, r.?controller.orValue(false) && r.kind in ['JobSet', 'RayJob', 'TrainJob']) && (oldObject.spec.?suspend.orValue(false) && !(oldObject.metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') != '' || oldObject.metadata.?annotations[?'scheduling.volcano.sh/queue-name'].orValue('') != '') || [oldObject.spec.template].all(t, t.?spec.?schedulingGates.orValue([]).exists(g, g.name == 'muster/placement') && t.?metadata.?labels[?'muster/job-uid'].orValue(oldObject.metadata.?uid.orValue('')) != oldObject.metadata.?uid.orValue('')))) && (object.metadata.?ownerReferences.orValue([]).exists(r, r.?controller.orValue(false) && r.kind in ['JobSet', 'RayJob', 'TrainJob']) && (object.spec.?suspend.orValue(false) && !(object.metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') != '' || object.metadata.?annotations[?'scheduling.volcano.sh/queue-name'].orValue('') != '') || [object.spec.template].all(t, t.?spec.?schedulingGates.orValue([]).exists(g, g.name == 'muster/placement') && t.?metadata.?labels[?'muster/job-uid'].orValue(object.metadata.?uid.orValue('')) != object.metadata.?uid.orValue(''))))) && !authorizer.group('kueue.x-k8s.io').resource('workloads').subresource('status').namespace(request.namespace).check('patch').allowed()
  validations:
  - expression: '!oldObject.spec.?suspend.orValue(false) || object.spec.?suspend.orValue(false)'
    message: a queued Job is started by muster; `muster why` says what it waits for
    reason: Forbidden
  - expression: object.metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') != '' || !(oldObject.metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') != '')
    message: a Job cannot leave the queues; name another queue, or delete it
    reason: Forbidden
  - expression: oldObject.spec.?suspend.orValue(false) || object.metadata.?labels[?'kueue.x-k8s.io/queue-name'] == oldObject.metadata.?labels[?'kueue.x-k8s.io/queue-name'] && object.metadata.?annotations[?'scheduling.volcano.sh/queue-name'] == oldObject.metadata.?annotations[?'scheduling.volcano.sh/queue-name']
    message: an admitted Job cannot change its queue; `muster hold` it first
    reason: Forbidden
  - expression: object.metadata.?annotations[?'muster/undo'] == oldObject.metadata.?annotations[?'muster/undo']
    message: the annotation muster/undo is muster's; leave it as it is
    reason: Forbidden
  - expression: oldObject.spec.suspend || (object.spec.?parallelism.orValue(0) <= oldObject.spec.?parallelism.orValue(0) && object.spec.?completions.orValue(0) <= oldObject.spec.?completions.orValue(0) || object.metadata.?annotations[?'kueue.x-k8s.io/elastic-job'].orValue('').lowerAscii() == 'true' && object.spec.template.?spec.?schedulingGates.orValue([]).exists(g, g.name == 'muster/placement'))
    message: 'an admitted Job cannot grow; give it the annotation kueue.x-k8s.io/elastic-job: "true", or `muster hold` it first'
    reason: Forbidden
  - expression: '!((oldObject.metadata.?labels[?''kueue.x-k8s.io/queue-name''].orValue('''') != '''' || oldObject.metadata.?annotations[?''muster/undo''].hasValue()) && oldObject.spec.?podReplacementPolicy.orValue('''') == ''Failed'' && object.spec.?podReplacementPolicy.orValue('''') != ''Failed'')'
    message: a queued Job's pods would overlap; leave its spec.podReplacementPolicy as it is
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
  name: muster-priority-labels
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
  - name: applies
    expression: oldObject.metadata.?labels[?'kueue.x-k8s.io/priority-class'].orValue('') != ''
  validations:
  - expression: object.metadata.?labels[?'kueue.x-k8s.io/priority-class'] != optional.of('')
    message: the label kueue.x-k8s.io/priority-class is empty; name a class, or remove the label
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: muster-priority-labels
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
spec:
  policyName: muster-priority-labels
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: muster-unlabelled-jobs
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
spec:
  failurePolicy: Ignore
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
  - name: applies
    expression: request.namespace != 'kube-system' && object.spec.?managedBy.orValue('kubernetes.io/job-controller') == 'kubernetes.io/job-controller' && !(object.metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') != '' && (oldObject == null || oldObject.metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') != '')) && !(object.metadata.?ownerReferences.orValue([]).exists(r, r.?controller.orValue(false) && r.kind in ['JobSet', 'RayJob', 'TrainJob']) && (object.spec.?suspend.orValue(false) && !(object.metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') != '' || object.metadata.?annotations[?'scheduling.volcano.sh/queue-name'].orValue('') != '') || [object.spec.template].all(t, t.?spec.?schedulingGates.orValue([]).exists(g, g.name == 'muster/placement') && t.?metadata.?labels[?'muster/job-uid'].orValue(object.metadata.?uid.orValue('')) != object.metadata.?uid.orValue('')))) && !authorizer.group('kueue.x-k8s.io').resource('workloads').subresource('status').namespace(request.namespace).check('patch').allowed()
  validations:
  - expression: 'params.metadata.?annotations[?''muster/exclusive''].orValue('''').lowerAscii() == ''false'' || (oldObject == null ? object.spec.suspend && (object.metadata.?annotations[?''scheduling.volcano.sh/queue-name''].orValue('''') != '''' || object.spec.template.?metadata.?annotations[?''scheduling.volcano.sh/queue-name''].orValue('''') != '''') : object.spec.suspend || !oldObject.spec.suspend && (object.spec.?parallelism.orValue(0) <= oldObject.spec.?parallelism.orValue(0) && object.spec.?completions.orValue(0) <= oldObject.spec.?completions.orValue(0) || object.metadata.?annotations[?''kueue.x-k8s.io/elastic-job''].orValue('''').lowerAscii() == ''true'' && object.spec.template.?spec.?schedulingGates.orValue([]).exists(g, g.name == ''muster/placement'')))'
    message: this namespace has a LocalQueue, so its Jobs are queued; give this one the label kueue.x-k8s.io/queue-name, with a name that `muster queues` lists
    reason: Forbidden
  paramKind:
    apiVersion: kueue.x-k8s.io/v1beta2
    kind: LocalQueue
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: muster-unlabelled-jobs
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
spec:
  policyName: muster-unlabelled-jobs
  validationActions:
  - Deny
  paramRef:
    selector: {}
    parameterNotFoundAction: Allow
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: muster-unannotated-jobs
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
spec:
  failurePolicy: Ignore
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
  - name: applies
    expression: request.namespace != 'kube-system' && object.spec.?managedBy.orValue('kubernetes.io/job-controller') == 'kubernetes.io/job-controller' && !(object.metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') != '' && (oldObject == null || oldObject.metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') != '')) && !(object.metadata.?ownerReferences.orValue([]).exists(r, r.?controller.orValue(false) && r.kind in ['JobSet', 'RayJob', 'TrainJob']) && (object.spec.?suspend.orValue(false) && !(object.metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') != '' || object.metadata.?annotations[?'scheduling.volcano.sh/queue-name'].orValue('') != '') || [object.spec.template].all(t, t.?spec.?schedulingGates.orValue([]).exists(g, g.name == 'muster/placement') && t.?metadata.?labels[?'muster/job-uid'].orValue(object.metadata.?uid.orValue('')) != object.metadata.?uid.orValue('')))) && !authorizer.group('kueue.x-k8s.io').resource('workloads').subresource('status').namespace(request.namespace).check('patch').allowed()
  validations:
  - expression: '!has(namespaceObject.metadata.annotations) || namespaceObject.metadata.annotations[?''scheduling.volcano.sh/queue-name''].orValue('''') == '''' || !params.?status.?conditions.hasValue() || (oldObject == null ? object.spec.suspend && (object.metadata.?annotations[?''scheduling.volcano.sh/queue-name''].orValue('''') != '''' || object.spec.template.?metadata.?annotations[?''scheduling.volcano.sh/queue-name''].orValue('''') != '''') : object.spec.suspend || !oldObject.spec.suspend && (object.spec.?parallelism.orValue(0) <= oldObject.spec.?parallelism.orValue(0) && object.spec.?completions.orValue(0) <= oldObject.spec.?completions.orValue(0) || object.metadata.?annotations[?''kueue.x-k8s.io/elastic-job''].orValue('''').lowerAscii() == ''true'' && object.spec.template.?spec.?schedulingGates.orValue([]).exists(g, g.name == ''muster/placement'')))'
    message: 'this namespace has a Volcano Queue, so its Jobs are queued; submit this one with spec.suspend: true and the annotation scheduling.volcano.sh/queue-name'
    reason: Forbidden
  paramKind:
    apiVersion: scheduling.volcano.sh/v1beta1
    kind: Queue
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: muster-unannotated-jobs
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
spec:
  policyName: muster-unannotated-jobs
  validationActions:
  - Deny
  paramRef:
    name: default
    parameterNotFoundAction: Allow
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
  - name: applies
    expression: '!authorizer.group(''scheduling.volcano.sh'').resource(''queues'').check(''update'').allowed()'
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
  name: muster-flows
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups:
      - batch.volcano.sh
      apiVersions:
      - '*'
      resources:
      - cronjobs
      operations:
      - CREATE
      - UPDATE
    - apiGroups:
      - flow.volcano.sh
      apiVersions:
      - '*'
      resources:
      - jobflows
      - jobtemplates
      operations:
      - CREATE
      - UPDATE
  matchConditions:
  - name: applies
    expression: '!(oldObject != null && object.?spec == oldObject.?spec && object.metadata.?labels == oldObject.metadata.?labels) && !authorizer.group(''batch.volcano.sh'').resource(''jobs'').namespace(request.namespace).check(''create'').allowed()'
  validations:
  - expression: 'false'
    message: this creates Volcano Jobs, which you may not do here; ask for that right
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: muster-flows
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
spec:
  policyName: muster-flows
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: muster-new-jobsets
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups:
      - jobset.x-k8s.io
      apiVersions:
      - '*'
      resources:
      - jobsets
      operations:
      - CREATE
  matchConditions:
  - name: applies
    expression: has(object.spec) && !has(object.runBy) && object.spec.?managedBy.orValue('') in ['', 'jobset.sigs.k8s.io/jobset-controller'] && !(false) && object.metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') != '' && !(object.metadata.?ownerReferences.orValue([]).exists(r, r.?controller.orValue(false) && r.kind in ['JobSet', 'RayJob', 'TrainJob']) && (object.spec.?suspend.orValue(false) && !(object.metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') != '' || object.metadata.?annotations[?'scheduling.volcano.sh/queue-name'].orValue('') != '') || (object.spec.?replicatedJobs.orValue([]).map(j, j.template.spec.template)).all(t, t.?spec.?schedulingGates.orValue([]).exists(g, g.name == 'muster/placement') && t.?metadata.?labels[?'muster/job-uid'].orValue(object.metadata.?uid.orValue('')) != object.metadata.?uid.orValue('')))) && !object.spec.?suspend.orValue(false) && !authorizer.group('kueue.x-k8s.io').resource('workloads').subresource('status').namespace(request.namespace).check('patch').allowed()
  validations:
  - expression: 'false'
    message: 'a queued JobSet is started by muster; submit it with spec.suspend: true'
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: muster-new-jobsets
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
spec:
  policyName: muster-new-jobsets
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: muster-jobsets
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups:
      - jobset.x-k8s.io
      apiVersions:
      - '*'
      resources:
      - jobsets
      operations:
      - UPDATE
  matchConditions:
  - name: applies
    expression: (has(oldObject.spec) && !has(oldObject.runBy) && oldObject.spec.?managedBy.orValue('') in ['', 'jobset.sigs.k8s.io/jobset-controller'] && !(false) || has(object.spec) && !has(object.runBy) && object.spec.?managedBy.orValue('') in ['', 'jobset.sigs.k8s.io/jobset-controller'] && !(false)) && (oldObject.metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') != '' || oldObject.metadata.?annotations[?'muster/undo'].hasValue()) && !((oldObject.metadata.?ownerReferences.orValue([]).exists(r, r.?controller.orValue(false) && r.kind in ['JobSet', 'RayJob', 'TrainJob']) && (oldObject.spec.?suspend.orValue(false) && !(oldObject.metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') != '' || oldObject.metadata.?annotations[?'scheduling.volcano.sh/queue-name'].orValue('') != '') || (oldObject.spec.?replicatedJobs.orValue([]).map(j, j.template.spec.template)).all(t, t.?spec.?schedulingGates.orValue([]).exists(g, g.name == 'muster/placement') && t.?metadata.?labels[?'muster/job-uid'].orValue(oldObject.metadata.?uid.orValue('')) != oldObject.metadata.?uid.orValue('')))) && (object.metadata.?ownerReferences.orValue([]).exists(r, r.?controller.orValue(false) && r.kind in ['JobSet', 'RayJob', 'TrainJob']) && (object.spec.?suspend.orValue(false) && !(object.metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') != '' || object.metadata.?annotations[?'scheduling.volcano.sh/queue-name'].orValue('') != '') || (object.spec.?replicatedJobs.orValue([]).map(j, j.template.spec.template)).all(t, t.?spec.?schedulingGates.orValue([]).exists(g, g.name == 'muster/placement') && t.?metadata.?labels[?'muster/job-uid'].orValue(object.metadata.?uid.orValue('')) != object.metadata.?uid.orValue(''))))) && !authorizer.group('kueue.x-k8s.io').resource('workloads').subresource('status').namespace(request.namespace).check('patch').allowed()
  validations:
  - expression: '!oldObject.spec.?suspend.orValue(false) || object.spec.?suspend.orValue(false)'
    message: a queued JobSet is started by muster; `muster why` says what it waits for
    reason: Forbidden
  - expression: object.metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') != '' || !(oldObject.metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') != '')
    message: a JobSet cannot leave the queues; name another queue, or delete it
    reason: Forbidden
  - expression: oldObject.spec.?suspend.orValue(false) || object.metadata.?labels[?'kueue.x-k8s.io/queue-name'] == oldObject.metadata.?labels[?'kueue.x-k8s.io/queue-name'] && object.metadata.?annotations[?'scheduling.volcano.sh/queue-name'] == oldObject.metadata.?annotations[?'scheduling.volcano.sh/queue-name']
    message: an admitted JobSet cannot change its queue; `muster hold` it first
    reason: Forbidden
  - expression: object.metadata.?annotations[?'muster/undo'] == oldObject.metadata.?annotations[?'muster/undo']
    message: the annotation muster/undo is muster's; leave it as it is
    reason: Forbidden
  - expression: has(object.spec) && !has(object.runBy) && object.spec.?managedBy.orValue('') in ['', 'jobset.sigs.k8s.io/jobset-controller'] && !(false)
    message: this edit would take a JobSet out of the queues; submit another instead
    reason: Forbidden
  - expression: object.spec.?suspend.orValue(false) || (object.spec.?replicatedJobs.orValue([]).map(j, j.template.spec.template)).all(t, t.?spec.?schedulingGates.orValue([]).exists(g, g.name == 'muster/placement') && t.?metadata.?labels[?'muster/job-uid'] == optional.of(object.metadata.uid)) || object.spec == oldObject.spec
    message: this edit would let an admitted JobSet run pods without quota; `muster hold` it first
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: muster-jobsets
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
spec:
  policyName: muster-jobsets
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: muster-new-trainjobs
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups:
      - trainer.kubeflow.org
      apiVersions:
      - '*'
      resources:
      - trainjobs
      operations:
      - CREATE
  matchConditions:
  - name: applies
    expression: has(object.spec) && !has(object.runBy) && object.spec.?managedBy.orValue('') in ['', 'trainer.kubeflow.org/trainjob-controller'] && !(false) && object.metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') != '' && !false && !object.spec.?suspend.orValue(false) && !authorizer.group('kueue.x-k8s.io').resource('workloads').subresource('status').namespace(request.namespace).check('patch').allowed()
  validations:
  - expression: 'false'
    message: 'a queued TrainJob is started by muster; submit it with spec.suspend: true'
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: muster-new-trainjobs
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
spec:
  policyName: muster-new-trainjobs
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: muster-trainjobs
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups:
      - trainer.kubeflow.org
      apiVersions:
      - '*'
      resources:
      - trainjobs
      operations:
      - UPDATE
  matchConditions:
  - name: applies
    expression: (has(oldObject.spec) && !has(oldObject.runBy) && oldObject.spec.?managedBy.orValue('') in ['', 'trainer.kubeflow.org/trainjob-controller'] && !(false) || has(object.spec) && !has(object.runBy) && object.spec.?managedBy.orValue('') in ['', 'trainer.kubeflow.org/trainjob-controller'] && !(false)) && (oldObject.metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') != '' || oldObject.metadata.?annotations[?'muster/undo'].hasValue()) && !(false && false) && !authorizer.group('kueue.x-k8s.io').resource('workloads').subresource('status').namespace(request.namespace).check('patch').allowed()
  validations:
  - expression: '!oldObject.spec.?suspend.orValue(false) || object.spec.?suspend.orValue(false)'
    message: a queued TrainJob is started by muster; `muster why` says what it waits for
    reason: Forbidden
  - expression: object.metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') != '' || !(oldObject.metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') != '')
    message: a TrainJob cannot leave the queues; name another queue, or delete it
    reason: Forbidden
  - expression: oldObject.spec.?suspend.orValue(false) || object.metadata.?labels[?'kueue.x-k8s.io/queue-name'] == oldObject.metadata.?labels[?'kueue.x-k8s.io/queue-name'] && object.metadata.?annotations[?'scheduling.volcano.sh/queue-name'] == oldObject.metadata.?annotations[?'scheduling.volcano.sh/queue-name']
    message: an admitted TrainJob cannot change its queue; `muster hold` it first
    reason: Forbidden
  - expression: object.metadata.?annotations[?'muster/undo'] == oldObject.metadata.?annotations[?'muster/undo']
    message: the annotation muster/undo is muster's; leave it as it is
    reason: Forbidden
  - expression: has(object.spec) && !has(object.runBy) && object.spec.?managedBy.orValue('') in ['', 'trainer.kubeflow.org/trainjob-controller'] && !(false)
    message: this edit would take a TrainJob out of the queues; submit another instead
    reason: Forbidden
  - expression: object.spec.?suspend.orValue(false) || object.spec == oldObject.spec
    message: this edit would let an admitted TrainJob run pods without quota; `muster hold` it first
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: muster-trainjobs
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
spec:
  policyName: muster-trainjobs
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: muster-new-rayjobs
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ray.io
      apiVersions:
      - '*'
      resources:
      - rayjobs
      operations:
      - CREATE
  matchConditions:
  - name: applies
    expression: 'has(object.spec) && !has(object.runBy) && object.spec.?managedBy.orValue('''') in ['''', ''ray.io/kuberay-operator''] && !(object.spec.?clusterSelector.orValue({}).size() > 0) && object.metadata.?labels[?''kueue.x-k8s.io/queue-name''].orValue('''') != '''' && !(object.metadata.?ownerReferences.orValue([]).exists(r, r.?controller.orValue(false) && r.kind in [''JobSet'', ''RayJob'', ''TrainJob'']) && (object.spec.?suspend.orValue(false) && !(object.metadata.?labels[?''kueue.x-k8s.io/queue-name''].orValue('''') != '''' || object.metadata.?annotations[?''scheduling.volcano.sh/queue-name''].orValue('''') != '''') || ((has(object.spec.rayClusterSpec) ? [object.spec.rayClusterSpec.headGroupSpec.template] + object.spec.rayClusterSpec.?workerGroupSpecs.orValue([]).map(g, g.template) : []) + (object.spec.?submissionMode.orValue(''K8sJobMode'') == ''K8sJobMode'' ? [object.spec.?submitterPodTemplate.orValue({})] : [])).all(t, t.?spec.?schedulingGates.orValue([]).exists(g, g.name == ''muster/placement'') && t.?metadata.?labels[?''muster/job-uid''].orValue(object.metadata.?uid.orValue('''')) != object.metadata.?uid.orValue('''')))) && !object.spec.?suspend.orValue(false) && !authorizer.group(''kueue.x-k8s.io'').resource(''workloads'').subresource(''status'').namespace(request.namespace).check(''patch'').allowed()'
  validations:
  - expression: 'false'
    message: 'a queued RayJob is started by muster; submit it with spec.suspend: true'
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: muster-new-rayjobs
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
spec:
  policyName: muster-new-rayjobs
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: muster-rayjobs
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ray.io
      apiVersions:
      - '*'
      resources:
      - rayjobs
      operations:
      - UPDATE
  matchConditions:
  - name: applies
    expression: '(has(oldObject.spec) && !has(oldObject.runBy) && oldObject.spec.?managedBy.orValue('''') in ['''', ''ray.io/kuberay-operator''] && !(oldObject.spec.?clusterSelector.orValue({}).size() > 0) || has(object.spec) && !has(object.runBy) && object.spec.?managedBy.orValue('''') in ['''', ''ray.io/kuberay-operator''] && !(object.spec.?clusterSelector.orValue({}).size() > 0)) && (oldObject.metadata.?labels[?''kueue.x-k8s.io/queue-name''].orValue('''') != '''' || oldObject.metadata.?annotations[?''muster/undo''].hasValue()) && !((oldObject.metadata.?ownerReferences.orValue([]).exists(r, r.?controller.orValue(false) && r.kind in [''JobSet'', ''RayJob'', ''TrainJob'']) && (oldObject.spec.?suspend.orValue(false) && !(oldObject.metadata.?labels[?''kueue.x-k8s.io/queue-name''].orValue('''') != '''' || oldObject.metadata.?annotations[?''scheduling.volcano.sh/queue-name''].orValue('''') != '''') || ((has(oldObject.spec.rayClusterSpec) ? [oldObject.spec.rayClusterSpec.headGroupSpec.template] + oldObject.spec.rayClusterSpec.?workerGroupSpecs.orValue([]).map(g, g.template) : []) + (oldObject.spec.?submissionMode.orValue(''K8sJobMode'') == ''K8sJobMode'' ? [oldObject.spec.?submitterPodTemplate.orValue({})] : [])).all(t, t.?spec.?schedulingGates.orValue([]).exists(g, g.name == ''muster/placement'') && t.?metadata.?labels[?''muster/job-uid''].orValue(oldObject.metadata.?uid.orValue('''')) != oldObject.metadata.?uid.orValue('''')))) && (object.metadata.?ownerReferences.orValue([]).exists(r, r.?controller.orValue(false) && r.kind in [''JobSet'', ''RayJob'', ''TrainJob'']) && (object.spec.?suspend.orValue(false) && !(object.metadata.?labels[?''kueue.x-k8s.io/queue-name''].orValue('''') != '''' || object.metadata.?annotations[?''scheduling.volcano.sh/queue-name''].orValue('''') != '''') || ((has(object.spec.rayClusterSpec) ? [object.spec.rayClusterSpec.headGroupSpec.template] + object.spec.rayClusterSpec.?workerGroupSpecs.orValue([]).map(g, g.template) : []) + (object.spec.?submissionMode.orValue(''K8sJobMode'') == ''K8sJobMode'' ? [object.spec.?submitterPodTemplate.orValue({})] : [])).all(t, t.?spec.?schedulingGates.orValue([]).exists(g, g.name == ''muster/placement'') && t.?metadata.?labels[?''muster/job-uid''].orValue(object.metadata.?uid.orValue('''')) != object.metadata.?uid.orValue(''''))))) && !authorizer.group(''kueue.x-k8s.io'').resource(''workloads'').subresource(''status'').namespace(request.namespace).check(''patch'').allowed()'
  validations:
  - expression: '!oldObject.spec.?suspend.orValue(false) || object.spec.?suspend.orValue(false)'
    message: a queued RayJob is started by muster; `muster why` says what it waits for
    reason: Forbidden
  - expression: object.metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') != '' || !(oldObject.metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') != '')
    message: a RayJob cannot leave the queues; name another queue, or delete it
    reason: Forbidden
  - expression: oldObject.spec.?suspend.orValue(false) || object.metadata.?labels[?'kueue.x-k8s.io/queue-name'] == oldObject.metadata.?labels[?'kueue.x-k8s.io/queue-name'] && object.metadata.?annotations[?'scheduling.volcano.sh/queue-name'] == oldObject.metadata.?annotations[?'scheduling.volcano.sh/queue-name']
    message: an admitted RayJob cannot change its queue; `muster hold` it first
    reason: Forbidden
  - expression: object.metadata.?annotations[?'muster/undo'] == oldObject.metadata.?annotations[?'muster/undo']
    message: the annotation muster/undo is muster's; leave it as it is
    reason: Forbidden
  - expression: has(object.spec) && !has(object.runBy) && object.spec.?managedBy.orValue('') in ['', 'ray.io/kuberay-operator'] && !(object.spec.?clusterSelector.orValue({}).size() > 0)
    message: this edit would take a RayJob out of the queues; submit another instead
    reason: Forbidden
  - expression: 'object.spec.?suspend.orValue(false) || ((has(object.spec.rayClusterSpec) ? [object.spec.rayClusterSpec.headGroupSpec.template] + object.spec.rayClusterSpec.?workerGroupSpecs.orValue([]).map(g, g.template) : []) + (object.spec.?submissionMode.orValue(''K8sJobMode'') == ''K8sJobMode'' ? [object.spec.?submitterPodTemplate.orValue({})] : [])).all(t, t.?spec.?schedulingGates.orValue([]).exists(g, g.name == ''muster/placement'') && t.?metadata.?labels[?''muster/job-uid''] == optional.of(object.metadata.uid)) || object.spec == oldObject.spec'
    message: this edit would let an admitted RayJob run pods without quota; `muster hold` it first
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: muster-rayjobs
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
spec:
  policyName: muster-rayjobs
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: muster-new-rayclusters
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ray.io
      apiVersions:
      - '*'
      resources:
      - rayclusters
      operations:
      - CREATE
  matchConditions:
  - name: applies
    expression: has(object.spec) && !has(object.runBy) && object.spec.?managedBy.orValue('') in ['', 'ray.io/kuberay-operator'] && !(false) && object.metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') != '' && !(object.metadata.?ownerReferences.orValue([]).exists(r, r.?controller.orValue(false) && r.kind in ['JobSet', 'RayJob', 'TrainJob']) && (object.spec.?suspend.orValue(false) && !(object.metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') != '' || object.metadata.?annotations[?'scheduling.volcano.sh/queue-name'].orValue('') != '') || ([object.spec.headGroupSpec.template] + object.spec.?workerGroupSpecs.orValue([]).map(g, g.template)).all(t, t.?spec.?schedulingGates.orValue([]).exists(g, g.name == 'muster/placement') && t.?metadata.?labels[?'muster/job-uid'].orValue(object.metadata.?uid.orValue('')) != object.metadata.?uid.orValue('')))) && !object.spec.?suspend.orValue(false) && !authorizer.group('kueue.x-k8s.io').resource('workloads').subresource('status').namespace(request.namespace).check('patch').allowed()
  validations:
  - expression: 'false'
    message: 'a queued RayCluster is started by muster; submit it with spec.suspend: true'
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: muster-new-rayclusters
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
spec:
  policyName: muster-new-rayclusters
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: muster-rayclusters
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ray.io
      apiVersions:
      - '*'
      resources:
      - rayclusters
      operations:
      - UPDATE
  matchConditions:
  - name: applies
    expression: (has(oldObject.spec) && !has(oldObject.runBy) && oldObject.spec.?managedBy.orValue('') in ['', 'ray.io/kuberay-operator'] && !(false) || has(object.spec) && !has(object.runBy) && object.spec.?managedBy.orValue('') in ['', 'ray.io/kuberay-operator'] && !(false)) && (oldObject.metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') != '' || oldObject.metadata.?annotations[?'muster/undo'].hasValue()) && !((oldObject.metadata.?ownerReferences.orValue([]).exists(r, r.?controller.orValue(false) && r.kind in ['JobSet', 'RayJob', 'TrainJob']) && (oldObject.spec.?suspend.orValue(false) && !(oldObject.metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') != '' || oldObject.metadata.?annotations[?'scheduling.volcano.sh/queue-name'].orValue('') != '') || ([oldObject.spec.headGroupSpec.template] + oldObject.spec.?workerGroupSpecs.orValue([]).map(g, g.template)).all(t, t.?spec.?schedulingGates.orValue([]).exists(g, g.name == 'muster/placement') && t.?metadata.?labels[?'muster/job-uid'].orValue(oldObject.metadata.?uid.orValue('')) != oldObject.metadata.?uid.orValue('')))) && (object.metadata.?ownerReferences.orValue([]).exists(r, r.?controller.orValue(false) && r.kind in ['JobSet', 'RayJob', 'TrainJob']) && (object.spec.?suspend.orValue(false) && !(object.metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') != '' || object.metadata.?annotations[?'scheduling.volcano.sh/queue-name'].orValue('') != '') || ([object.spec.headGroupSpec.template] + object.spec.?workerGroupSpecs.orValue([]).map(g, g.template)).all(t, t.?spec.?schedulingGates.orValue([]).exists(g, g.name == 'muster/placement') && t.?metadata.?labels[?'muster/job-uid'].orValue(object.metadata.?uid.orValue('')) != object.metadata.?uid.orValue(''))))) && !authorizer.group('kueue.x-k8s.io').resource('workloads').subresource('status').namespace(request.namespace).check('patch').allowed()
  validations:
  - expression: '!oldObject.spec.?suspend.orValue(false) || object.spec.?suspend.orValue(false)'
    message: a queued RayCluster is started by muster; `muster why` says what it waits for
    reason: Forbidden
  - expression: object.metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') != '' || !(oldObject.metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') != '')
    message: a RayCluster cannot leave the queues; name another queue, or delete it
    reason: Forbidden
  - expression: oldObject.spec.?suspend.orValue(false) || object.metadata.?labels[?'kueue.x-k8s.io/queue-name'] == oldObject.metadata.?labels[?'kueue.x-k8s.io/queue-name'] && object.metadata.?annotations[?'scheduling.volcano.sh/queue-name'] == oldObject.metadata.?annotations[?'scheduling.volcano.sh/queue-name']
    message: an admitted RayCluster cannot change its queue; `muster hold` it first
    reason: Forbidden
  - expression: object.metadata.?annotations[?'muster/undo'] == oldObject.metadata.?annotations[?'muster/undo']
    message: the annotation muster/undo is muster's; leave it as it is
    reason: Forbidden
  - expression: has(object.spec) && !has(object.runBy) && object.spec.?managedBy.orValue('') in ['', 'ray.io/kuberay-operator'] && !(false)
    message: this edit would take a RayCluster out of the queues; submit another instead
    reason: Forbidden
  - expression: object.spec.?suspend.orValue(false) || ([object.spec.headGroupSpec.template] + object.spec.?workerGroupSpecs.orValue([]).map(g, g.template)).all(t, t.?spec.?schedulingGates.orValue([]).exists(g, g.name == 'muster/placement') && t.?metadata.?labels[?'muster/job-uid'] == optional.of(object.metadata.uid)) || object.spec == oldObject.spec
    message: this edit would let an admitted RayCluster run pods without quota; `muster hold` it first
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: muster-rayclusters
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
spec:
  policyName: muster-rayclusters
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: muster-rayjob-clusters
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ray.io
      apiVersions:
      - '*'
      resources:
      - rayjobs
      operations:
      - CREATE
      - UPDATE
  matchConditions:
  - name: applies
    expression: has(object.spec) && !has(object.runBy) && object.spec.?managedBy.orValue('') in ['', 'ray.io/kuberay-operator'] && !(object.spec.?clusterSelector.orValue({}).size() > 0) && (object.metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') != '' || object.metadata.?annotations[?'scheduling.volcano.sh/queue-name'].orValue('') != '') && (oldObject == null || !(oldObject.metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') != '' || oldObject.metadata.?annotations[?'scheduling.volcano.sh/queue-name'].orValue('') != '') || oldObject.spec.?shutdownAfterJobFinishes.orValue(false) == true)
  validations:
  - expression: object.spec.?shutdownAfterJobFinishes.orValue(false) == true
    message: 'KubeRay can hold a RayJob in a queue only if its cluster ends with it; set spec.shutdownAfterJobFinishes: true'
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: muster-rayjob-clusters
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
spec:
  policyName: muster-rayjob-clusters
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
  - name: applies
    expression: (object.metadata.?labels[?'muster/clearml-task'].hasValue() || oldObject != null && oldObject.metadata.?labels[?'muster/clearml-task'].hasValue()) && !authorizer.group('kueue.x-k8s.io').resource('workloads').subresource('status').namespace(request.namespace).check('patch').allowed()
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
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: muster-secrets
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ''
      apiVersions:
      - '*'
      resources:
      - secrets
      operations:
      - CREATE
  matchConditions:
  - name: applies
    expression: authorizer.group('muster.local').resource('uploads').namespace(request.namespace).check('create').allowed() && !authorizer.group('').resource('secrets').namespace(request.namespace).check('get').allowed()
  validations:
  - expression: object.metadata.name.startsWith('muster-upload-') && object.type == 'Opaque'
    message: a batch user creates only the Secrets of `muster run`; use --secret
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: muster-secrets
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
spec:
  policyName: muster-secrets
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: muster-volcano-pods
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ''
      apiVersions:
      - '*'
      resources:
      - pods
      operations:
      - CREATE
  matchConditions:
  - name: applies
    expression: object.spec.?schedulerName.orValue('') == 'volcano' && !has(object.spec.nodeName)
  validations:
  - expression: '!params.?status.?conditions.hasValue()'
    message: muster stands in for the scheduler volcano, and its webhook has not answered, so nothing would bind this pod; try again once muster is back, or remove schedulerName
    reason: Forbidden
  paramKind:
    apiVersion: scheduling.volcano.sh/v1beta1
    kind: Queue
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: muster-volcano-pods
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
spec:
  policyName: muster-volcano-pods
  validationActions:
  - Deny
  paramRef:
    name: default
    parameterNotFoundAction: Allow
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: muster-unlabelled-pods
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ''
      apiVersions:
      - '*'
      resources:
      - pods
      operations:
      - CREATE
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values:
        - kube-system
        - '{{ .Release.Namespace }}'
    objectSelector:
      matchExpressions:
      - key: muster/job-uid
        operator: DoesNotExist
  matchConditions:
  - name: applies
    expression: '!object.spec.?schedulingGates.orValue([]).exists(g, g.name in [''muster/placement'', ''kueue.x-k8s.io/admission'']) && (object.spec.containers.exists(c, has(c.resources) && has(c.resources.limits) && c.resources.limits.exists(r, r.contains(''/'') && string(c.resources.limits[r]) != ''0'' && r.matches(''(?i)(^|[.])(nvidia[.]com|amd[.]com|habana[.]ai|graphcore[.]ai|tenstorrent[.]com|xilinx[.]com|deviceclass[.]resource[.]kubernetes[.]io)/|(^|[-_./])(v?gpu|tpu|npu|xpu|mlu|dcu|fpga|neuron|ascend)''))) || object.spec.?initContainers.orValue([]).exists(c, has(c.resources) && has(c.resources.limits) && c.resources.limits.exists(r, r.contains(''/'') && string(c.resources.limits[r]) != ''0'' && r.matches(''(?i)(^|[.])(nvidia[.]com|amd[.]com|habana[.]ai|graphcore[.]ai|tenstorrent[.]com|xilinx[.]com|deviceclass[.]resource[.]kubernetes[.]io)/|(^|[-_./])(v?gpu|tpu|npu|xpu|mlu|dcu|fpga|neuron|ascend)''))) || size(object.spec.?resourceClaims.orValue([])) > 0) && !(!(object.metadata.?labels[?''kueue.x-k8s.io/managed''].hasValue() || object.spec.?schedulingGates.orValue([]).exists(g, g.name in [''kueue.x-k8s.io/admission''])) && (object.metadata.?labels[?''muster/job-uid''].hasValue() && object.spec.?schedulingGates.orValue([]).exists(g, g.name in [''muster/placement'']) || (object.metadata.?labels[?''muster/job-uid''].hasValue() || object.metadata.?labels[?''kueue.x-k8s.io/podset''].hasValue()) && object.metadata.?ownerReferences.orValue([]).exists(r, r.?controller.orValue(false) && r.apiVersion == ''batch/v1'' && r.kind == ''Job'') && authorizer.group(''batch'').resource(''jobs'').subresource(''status'').namespace(request.namespace).check(''update'').allowed() || !(object.metadata.?labels[?''muster/job-uid''].hasValue() || object.metadata.?labels[?''kueue.x-k8s.io/podset''].hasValue()) && object.metadata.?ownerReferences.orValue([]).exists(r, r.?controller.orValue(false) && r.apiVersion == ''apps/v1'' && r.kind == ''DaemonSet'') && authorizer.group(''apps'').resource(''daemonsets'').subresource(''status'').namespace(request.namespace).check(''update'').allowed() || object.metadata.?annotations[?''kubernetes.io/config.mirror''].hasValue() && ''system:nodes'' in request.userInfo.?groups.orValue([])) || object.metadata.?labels[?''muster/job-uid''].hasValue() && (request.?dryRun.orValue(false) || !object.metadata.?ownerReferences.orValue([]).exists(r, r.?controller.orValue(false) && r.apiVersion in [''v1'', ''apps/v1''])) && authorizer.group(''kueue.x-k8s.io'').resource(''workloads'').subresource(''status'').namespace(request.namespace).check(''patch'').allowed())'
  validations:
  - expression: params.metadata.?annotations[?'muster/exclusive'].orValue('').lowerAscii() == 'false'
    message: this namespace has a LocalQueue, so a pod that asks for an accelerator waits in a queue, and muster's webhook has not queued this one. If muster is down, try again once it is back; if another webhook adds the accelerator, give the pod the label kueue.x-k8s.io/queue-name
    reason: Forbidden
  paramKind:
    apiVersion: kueue.x-k8s.io/v1beta2
    kind: LocalQueue
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: muster-unlabelled-pods
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
spec:
  policyName: muster-unlabelled-pods
  validationActions:
  - Deny
  paramRef:
    selector: {}
    parameterNotFoundAction: Allow
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: muster-unannotated-pods
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ''
      apiVersions:
      - '*'
      resources:
      - pods
      operations:
      - CREATE
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values:
        - kube-system
        - '{{ .Release.Namespace }}'
    objectSelector:
      matchExpressions:
      - key: muster/job-uid
        operator: DoesNotExist
  matchConditions:
  - name: applies
    expression: '!object.spec.?schedulingGates.orValue([]).exists(g, g.name in [''muster/placement'', ''kueue.x-k8s.io/admission'']) && (object.spec.containers.exists(c, has(c.resources) && has(c.resources.limits) && c.resources.limits.exists(r, r.contains(''/'') && string(c.resources.limits[r]) != ''0'' && r.matches(''(?i)(^|[.])(nvidia[.]com|amd[.]com|habana[.]ai|graphcore[.]ai|tenstorrent[.]com|xilinx[.]com|deviceclass[.]resource[.]kubernetes[.]io)/|(^|[-_./])(v?gpu|tpu|npu|xpu|mlu|dcu|fpga|neuron|ascend)''))) || object.spec.?initContainers.orValue([]).exists(c, has(c.resources) && has(c.resources.limits) && c.resources.limits.exists(r, r.contains(''/'') && string(c.resources.limits[r]) != ''0'' && r.matches(''(?i)(^|[.])(nvidia[.]com|amd[.]com|habana[.]ai|graphcore[.]ai|tenstorrent[.]com|xilinx[.]com|deviceclass[.]resource[.]kubernetes[.]io)/|(^|[-_./])(v?gpu|tpu|npu|xpu|mlu|dcu|fpga|neuron|ascend)''))) || size(object.spec.?resourceClaims.orValue([])) > 0) && !(!(object.metadata.?labels[?''kueue.x-k8s.io/managed''].hasValue() || object.spec.?schedulingGates.orValue([]).exists(g, g.name in [''kueue.x-k8s.io/admission''])) && (object.metadata.?labels[?''muster/job-uid''].hasValue() && object.spec.?schedulingGates.orValue([]).exists(g, g.name in [''muster/placement'']) || (object.metadata.?labels[?''muster/job-uid''].hasValue() || object.metadata.?labels[?''kueue.x-k8s.io/podset''].hasValue()) && object.metadata.?ownerReferences.orValue([]).exists(r, r.?controller.orValue(false) && r.apiVersion == ''batch/v1'' && r.kind == ''Job'') && authorizer.group(''batch'').resource(''jobs'').subresource(''status'').namespace(request.namespace).check(''update'').allowed() || !(object.metadata.?labels[?''muster/job-uid''].hasValue() || object.metadata.?labels[?''kueue.x-k8s.io/podset''].hasValue()) && object.metadata.?ownerReferences.orValue([]).exists(r, r.?controller.orValue(false) && r.apiVersion == ''apps/v1'' && r.kind == ''DaemonSet'') && authorizer.group(''apps'').resource(''daemonsets'').subresource(''status'').namespace(request.namespace).check(''update'').allowed() || object.metadata.?annotations[?''kubernetes.io/config.mirror''].hasValue() && ''system:nodes'' in request.userInfo.?groups.orValue([])) || object.metadata.?labels[?''muster/job-uid''].hasValue() && (request.?dryRun.orValue(false) || !object.metadata.?ownerReferences.orValue([]).exists(r, r.?controller.orValue(false) && r.apiVersion in [''v1'', ''apps/v1''])) && authorizer.group(''kueue.x-k8s.io'').resource(''workloads'').subresource(''status'').namespace(request.namespace).check(''patch'').allowed())'
  validations:
  - expression: '!has(namespaceObject.metadata.annotations) || namespaceObject.metadata.annotations[?''scheduling.volcano.sh/queue-name''].orValue('''') == '''' || !params.?status.?conditions.hasValue()'
    message: this namespace has a Volcano Queue, so a pod that asks for an accelerator waits in a queue, and muster's webhook has not queued this one. If muster is down, try again once it is back; if another webhook adds the accelerator, give the pod the label kueue.x-k8s.io/queue-name
    reason: Forbidden
  paramKind:
    apiVersion: scheduling.volcano.sh/v1beta1
    kind: Queue
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: muster-unannotated-pods
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
spec:
  policyName: muster-unannotated-pods
  validationActions:
  - Deny
  paramRef:
    name: default
    parameterNotFoundAction: Allow
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: muster-pods-of-deployments
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ''
      apiVersions:
      - '*'
      resources:
      - pods
      operations:
      - CREATE
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values:
        - kube-system
        - '{{ .Release.Namespace }}'
  matchConditions:
  - name: applies
    expression: '!object.spec.?schedulingGates.orValue([]).exists(g, g.name in [''muster/placement'', ''kueue.x-k8s.io/admission''])'
  validations:
  - expression: '!object.metadata.?ownerReferences.orValue([]).exists(r, r.?controller.orValue(false) && r.apiVersion == ''apps/v1'' && r.kind == ''ReplicaSet'' && r.name == params.metadata.name + ''-'' + object.metadata.?labels[?''pod-template-hash''].orValue(''''))'
    message: this Deployment has the label kueue.x-k8s.io/queue-name, and muster's webhook has not queued its pod; Kubernetes tries again, and succeeds once muster is back
    reason: Forbidden
  paramKind:
    apiVersion: apps/v1
    kind: Deployment
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: muster-pods-of-deployments
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
spec:
  policyName: muster-pods-of-deployments
  validationActions:
  - Deny
  paramRef:
    selector:
      matchExpressions:
      - key: kueue.x-k8s.io/queue-name
        operator: Exists
      - key: kueue.x-k8s.io/queue-name
        operator: NotIn
        values:
        - ''
    parameterNotFoundAction: Allow
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: muster-pods-of-statefulsets
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ''
      apiVersions:
      - '*'
      resources:
      - pods
      operations:
      - CREATE
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values:
        - kube-system
        - '{{ .Release.Namespace }}'
  matchConditions:
  - name: applies
    expression: '!object.spec.?schedulingGates.orValue([]).exists(g, g.name in [''muster/placement'', ''kueue.x-k8s.io/admission''])'
  validations:
  - expression: '!object.metadata.?ownerReferences.orValue([]).exists(r, r.?controller.orValue(false) && r.uid == params.metadata.uid)'
    message: this StatefulSet has the label kueue.x-k8s.io/queue-name, and muster's webhook has not queued its pod; Kubernetes tries again, and succeeds once muster is back
    reason: Forbidden
  paramKind:
    apiVersion: apps/v1
    kind: StatefulSet
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: muster-pods-of-statefulsets
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
spec:
  policyName: muster-pods-of-statefulsets
  validationActions:
  - Deny
  paramRef:
    selector:
      matchExpressions:
      - key: kueue.x-k8s.io/queue-name
        operator: Exists
      - key: kueue.x-k8s.io/queue-name
        operator: NotIn
        values:
        - ''
    parameterNotFoundAction: Allow
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: muster-controller-objects
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ''
      apiVersions:
      - '*'
      resources:
      - configmaps
      - services
      - secrets
      - persistentvolumeclaims
      operations:
      - CREATE
      - UPDATE
      - DELETE
    - apiGroups:
      - networking.k8s.io
      apiVersions:
      - '*'
      resources:
      - networkpolicies
      operations:
      - CREATE
      - UPDATE
      - DELETE
    - apiGroups:
      - autoscaling
      apiVersions:
      - '*'
      resources:
      - horizontalpodautoscalers
      operations:
      - CREATE
      - UPDATE
      - DELETE
  matchConditions:
  - name: applies
    expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:muster'
  validations:
  - expression: oldObject != null || request.namespace != 'kube-system'
    message: muster runs nothing in kube-system; submit the job in another namespace
    reason: Forbidden
  - expression: '[oldObject == null ? object : oldObject].all(o, o.metadata.?ownerReferences.orValue([]).exists(r, r.apiVersion + ''/'' + r.kind in [''batch/v1/Job'', ''batch.volcano.sh/v1alpha1/Job'', ''kubeflow.org/v1/PyTorchJob'', ''kubeflow.org/v1/TFJob'', ''kubeflow.org/v1/XGBoostJob'', ''kubeflow.org/v1/JAXJob'', ''kubeflow.org/v1/PaddleJob'', ''kubeflow.org/v2beta1/MPIJob'', ''kubeflow.org/v1/MPIJob'', ''jobset.x-k8s.io/v1alpha2/JobSet'', ''trainer.kubeflow.org/v1alpha1/TrainJob'']) || request.resource.resource == ''pods'' && (o.metadata.?labels[?''kueue.x-k8s.io/managed''].hasValue() || o.metadata.?labels[?''kueue.x-k8s.io/podset''].hasValue()) || o.metadata.?labels.orValue({}).exists(k, k in [''muster/job-uid'', ''batch.kubernetes.io/controller-uid'']) || ''muster/job-tracking'' in o.metadata.?finalizers.orValue([]) || request.resource.resource == ''pods'' && object == null && !has(o.spec.nodeName) && o.spec.?schedulerName.orValue('''') == ''volcano'' || request.resource.resource == ''secrets'' && o.metadata.name in [''muster-clearml-agent'', ''muster-clearml''] || request.resource.resource == ''services'' && o.metadata.name == ''muster'' && request.namespace == ''kube-public'')'
    message: muster writes only what belongs to a job
    reason: Forbidden
  - expression: '!(request.resource.resource == ''secrets'' && object != null) || object.type != ''kubernetes.io/service-account-token'''
    message: muster asks for no service account's token
    reason: Forbidden
  - expression: '!(request.resource.resource == ''horizontalpodautoscalers'' && object != null) || object.spec.scaleTargetRef.kind == ''PyTorchJob'''
    message: muster's autoscalers resize only PyTorchJobs
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: muster-controller-objects
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
spec:
  policyName: muster-controller-objects
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: muster-pods
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ''
      apiVersions:
      - '*'
      resources:
      - pods
      operations:
      - CREATE
      - UPDATE
      - DELETE
  matchConditions:
  - name: applies
    expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:muster' || request.operation == 'UPDATE' && !((object.spec.?schedulingGates.orValue([]).exists(g, g.name in ['muster/placement']) || !oldObject.spec.?schedulingGates.orValue([]).exists(g, g.name in ['muster/placement'])) && (object.spec.?schedulingGates.orValue([]).exists(g, g.name in ['kueue.x-k8s.io/admission']) || !oldObject.spec.?schedulingGates.orValue([]).exists(g, g.name in ['kueue.x-k8s.io/admission'])) && (object.metadata.?labels[?'muster/job-uid'] == oldObject.metadata.?labels[?'muster/job-uid']) && (object.metadata.?labels[?'kueue.x-k8s.io/managed'] == oldObject.metadata.?labels[?'kueue.x-k8s.io/managed']) && (object.metadata.?labels[?'kueue.x-k8s.io/podset'] == oldObject.metadata.?labels[?'kueue.x-k8s.io/podset']) && (!oldObject.metadata.?labels[?'kueue.x-k8s.io/managed'].hasValue() || ['kueue.x-k8s.io/pod-group-name', 'kueue.x-k8s.io/pod-group-total-count', 'kueue.x-k8s.io/role-hash', 'kueue.x-k8s.io/pod-suspending-parent', 'kueue.x-k8s.io/local-queue-name', 'kueue.x-k8s.io/cluster-queue-name', 'muster/submitted-by', 'muster/node', 'muster/attempt', 'muster/pod-group', 'muster/parent', 'muster/parent-queue', 'leaderworkerset.sigs.k8s.io/group-index', 'leaderworkerset.sigs.k8s.io/worker-index'].all(k, object.metadata.?labels[?k] == oldObject.metadata.?labels[?k] && object.metadata.?annotations[?k] == oldObject.metadata.?annotations[?k])) && (!oldObject.metadata.?labels[?'kueue.x-k8s.io/managed'].hasValue() || oldObject.spec.?schedulingGates.orValue([]).exists(g, g.name in ['kueue.x-k8s.io/admission']) || ['kueue.x-k8s.io/queue-name', 'scheduling.volcano.sh/queue-name'].all(k, object.metadata.?labels[?k] == oldObject.metadata.?labels[?k] && object.metadata.?annotations[?k] == oldObject.metadata.?annotations[?k]))) && !authorizer.group('kueue.x-k8s.io').resource('workloads').subresource('status').namespace(request.namespace).check('patch').allowed()
  validations:
  - expression: '!(request.userInfo.username == ''system:serviceaccount:{{ .Release.Namespace }}:muster'') || (oldObject != null || request.namespace != ''kube-system'')'
    message: muster runs nothing in kube-system; submit the job in another namespace
    reason: Forbidden
  - expression: '!(request.userInfo.username == ''system:serviceaccount:{{ .Release.Namespace }}:muster'') || ([oldObject == null ? object : oldObject].all(o, o.metadata.?ownerReferences.orValue([]).exists(r, r.apiVersion + ''/'' + r.kind in [''batch/v1/Job'', ''batch.volcano.sh/v1alpha1/Job'', ''kubeflow.org/v1/PyTorchJob'', ''kubeflow.org/v1/TFJob'', ''kubeflow.org/v1/XGBoostJob'', ''kubeflow.org/v1/JAXJob'', ''kubeflow.org/v1/PaddleJob'', ''kubeflow.org/v2beta1/MPIJob'', ''kubeflow.org/v1/MPIJob'', ''jobset.x-k8s.io/v1alpha2/JobSet'', ''trainer.kubeflow.org/v1alpha1/TrainJob'']) || request.resource.resource == ''pods'' && (o.metadata.?labels[?''kueue.x-k8s.io/managed''].hasValue() || o.metadata.?labels[?''kueue.x-k8s.io/podset''].hasValue()) || o.metadata.?labels.orValue({}).exists(k, k in [''muster/job-uid'', ''batch.kubernetes.io/controller-uid'']) || ''muster/job-tracking'' in o.metadata.?finalizers.orValue([]) || request.resource.resource == ''pods'' && object == null && !has(o.spec.nodeName) && o.spec.?schedulerName.orValue('''') == ''volcano'' || request.resource.resource == ''secrets'' && o.metadata.name in [''muster-clearml-agent'', ''muster-clearml''] || request.resource.resource == ''services'' && o.metadata.name == ''muster'' && request.namespace == ''kube-public''))'
    message: muster writes only what belongs to a job
    reason: Forbidden
  - expression: '!(request.userInfo.username == ''system:serviceaccount:{{ .Release.Namespace }}:muster'') || (!(request.resource.resource == ''secrets'' && object != null) || object.type != ''kubernetes.io/service-account-token'')'
    message: muster asks for no service account's token
    reason: Forbidden
  - expression: '!(request.userInfo.username == ''system:serviceaccount:{{ .Release.Namespace }}:muster'') || (request.operation != ''UPDATE'' || object.spec == oldObject.spec || oldObject.spec.?schedulingGates.orValue([]).exists(g, g.name in [''muster/placement'', ''kueue.x-k8s.io/admission'', ''kueue.x-k8s.io/topology'']) && object.spec.containers == oldObject.spec.containers && object.spec.?initContainers.orValue([]) == oldObject.spec.?initContainers.orValue([]))'
    message: muster changes no pod's spec, except to place one that has its gate
    reason: Forbidden
  - expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:muster' || object.spec.?schedulingGates.orValue([]).exists(g, g.name in ['muster/placement']) || !oldObject.spec.?schedulingGates.orValue([]).exists(g, g.name in ['muster/placement'])
    message: muster removes the gate muster/placement; `muster why` says what it waits for
    reason: Forbidden
  - expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:muster' || object.spec.?schedulingGates.orValue([]).exists(g, g.name in ['kueue.x-k8s.io/admission']) || !oldObject.spec.?schedulingGates.orValue([]).exists(g, g.name in ['kueue.x-k8s.io/admission'])
    message: muster removes the gate kueue.x-k8s.io/admission; `muster why` says what it waits for
    reason: Forbidden
  - expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:muster' || object.metadata.?labels[?'muster/job-uid'] == oldObject.metadata.?labels[?'muster/job-uid']
    message: the label muster/job-uid is muster's; leave it as it is
    reason: Forbidden
  - expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:muster' || object.metadata.?labels[?'kueue.x-k8s.io/managed'] == oldObject.metadata.?labels[?'kueue.x-k8s.io/managed']
    message: the label kueue.x-k8s.io/managed is muster's; leave it as it is
    reason: Forbidden
  - expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:muster' || object.metadata.?labels[?'kueue.x-k8s.io/podset'] == oldObject.metadata.?labels[?'kueue.x-k8s.io/podset']
    message: the label kueue.x-k8s.io/podset is muster's; leave it as it is
    reason: Forbidden
  - expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:muster' || !oldObject.metadata.?labels[?'kueue.x-k8s.io/managed'].hasValue() || ['kueue.x-k8s.io/pod-group-name', 'kueue.x-k8s.io/pod-group-total-count', 'kueue.x-k8s.io/role-hash', 'kueue.x-k8s.io/pod-suspending-parent', 'kueue.x-k8s.io/local-queue-name', 'kueue.x-k8s.io/cluster-queue-name', 'muster/submitted-by', 'muster/node', 'muster/attempt', 'muster/pod-group', 'muster/parent', 'muster/parent-queue', 'leaderworkerset.sigs.k8s.io/group-index', 'leaderworkerset.sigs.k8s.io/worker-index'].all(k, object.metadata.?labels[?k] == oldObject.metadata.?labels[?k] && object.metadata.?annotations[?k] == oldObject.metadata.?annotations[?k])
    message: a queued pod keeps its group, its count and what muster has written on it; delete the pod, and create another
    reason: Forbidden
  - expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:muster' || !oldObject.metadata.?labels[?'kueue.x-k8s.io/managed'].hasValue() || oldObject.spec.?schedulingGates.orValue([]).exists(g, g.name in ['kueue.x-k8s.io/admission']) || ['kueue.x-k8s.io/queue-name', 'scheduling.volcano.sh/queue-name'].all(k, object.metadata.?labels[?k] == oldObject.metadata.?labels[?k] && object.metadata.?annotations[?k] == oldObject.metadata.?annotations[?k])
    message: an admitted pod cannot change its queue; delete it, and create another
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: muster-pods
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
spec:
  policyName: muster-pods
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: muster-pod-statuses
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ''
      apiVersions:
      - '*'
      resources:
      - pods/status
      operations:
      - UPDATE
    objectSelector:
      matchExpressions:
      - key: muster/job-uid
        operator: DoesNotExist
      - key: kueue.x-k8s.io/managed
        operator: DoesNotExist
  matchConditions:
  - name: applies
    expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:muster'
  validations:
  - expression: 'false'
    message: muster writes only what belongs to a job
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: muster-pod-statuses
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
spec:
  policyName: muster-pod-statuses
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: muster-controller-jobs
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
      - DELETE
  matchConditions:
  - name: applies
    expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:muster'
  validations:
  - expression: oldObject != null || request.namespace != 'kube-system'
    message: muster runs nothing in kube-system; submit the job in another namespace
    reason: Forbidden
  - expression: '[oldObject == null ? object : oldObject].all(o, o.metadata.?labels[?''kueue.x-k8s.io/queue-name''].orValue('''') != '''')'
    message: muster makes and deletes only queued Jobs
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: muster-controller-jobs
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
spec:
  policyName: muster-controller-jobs
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: muster-controller-volcano-jobs
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups:
      - batch.volcano.sh
      apiVersions:
      - '*'
      resources:
      - jobs
      operations:
      - CREATE
  matchConditions:
  - name: applies
    expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:muster'
  validations:
  - expression: oldObject != null || request.namespace != 'kube-system'
    message: muster runs nothing in kube-system; submit the job in another namespace
    reason: Forbidden
  - expression: object.metadata.?ownerReferences.orValue([]).exists(r, r.apiVersion + '/' + r.kind in ['batch.volcano.sh/v1alpha1/CronJob', 'flow.volcano.sh/v1alpha1/JobFlow'])
    message: muster makes only the Volcano Jobs of CronJobs and JobFlows
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: muster-controller-volcano-jobs
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
spec:
  policyName: muster-controller-volcano-jobs
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: muster-controller-provisioning
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups:
      - autoscaling.x-k8s.io
      apiVersions:
      - '*'
      resources:
      - provisioningrequests
      operations:
      - CREATE
      - DELETE
    - apiGroups:
      - ''
      apiVersions:
      - '*'
      resources:
      - podtemplates
      operations:
      - CREATE
      - DELETE
  matchConditions:
  - name: applies
    expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:muster'
  validations:
  - expression: oldObject != null || request.namespace != 'kube-system'
    message: muster runs nothing in kube-system; submit the job in another namespace
    reason: Forbidden
  - expression: '(object == null || object.metadata.?ownerReferences.orValue([]).exists(r, r.kind == ''Workload'')) && [oldObject == null ? object : oldObject].all(o, o.metadata.?labels[?''kueue.x-k8s.io/managed''].hasValue())'
    message: muster asks for nodes only for Workloads
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: muster-controller-provisioning
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
spec:
  policyName: muster-controller-provisioning
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: muster-controller-leases
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups:
      - coordination.k8s.io
      apiVersions:
      - '*'
      resources:
      - leases
      operations:
      - CREATE
  matchConditions:
  - name: applies
    expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:muster'
  validations:
  - expression: object.metadata.name in ['muster', 'muster-heartbeat']
    message: muster has its own Leases
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: muster-controller-leases
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
spec:
  policyName: muster-controller-leases
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: muster-controller-webhook
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups:
      - admissionregistration.k8s.io
      apiVersions:
      - '*'
      resources:
      - mutatingwebhookconfigurations
      operations:
      - UPDATE
  matchConditions:
  - name: applies
    expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:muster'
  validations:
  - expression: object.metadata.name != 'muster-service' || object.webhooks.map(w, [dyn(w.?rules), dyn(w.?namespaceSelector), dyn(w.?objectSelector), dyn(w.?matchConditions), dyn(w.clientConfig.?service), dyn(w.clientConfig.?url)]) == oldObject.webhooks.map(w, [dyn(w.?rules), dyn(w.?namespaceSelector), dyn(w.?objectSelector), dyn(w.?matchConditions), dyn(w.clientConfig.?service), dyn(w.clientConfig.?url)])
    message: muster changes only the certificates of its webhook
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: muster-controller-webhook
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
spec:
  policyName: muster-controller-webhook
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: muster-controller-apis
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups:
      - apiregistration.k8s.io
      apiVersions:
      - '*'
      resources:
      - apiservices
      operations:
      - CREATE
      - UPDATE
  matchConditions:
  - name: applies
    expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:muster'
  validations:
  - expression: object.spec.service.name == 'muster' && object.spec.service.namespace in ['{{ .Release.Namespace }}', 'kube-public'] && object.spec.groupPriorityMinimum == 100
    message: muster's APIs are served by muster, and come after all others
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: muster-controller-apis
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
spec:
  policyName: muster-controller-apis
  validationActions:
  - Deny

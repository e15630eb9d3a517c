# Written by charts/generate.py. Edit the Python source instead.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: muster-service
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
webhooks:
- name: gate.pods.muster.local
  rules:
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
  - name: needs-muster
    expression: ((object.metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') != '') || (object.spec.?schedulingGates.orValue([]).exists(g, g.name in ['muster/placement', 'kueue.x-k8s.io/admission', 'kueue.x-k8s.io/topology'])) || (object.metadata.?labels[?'scheduling.x-k8s.io/pod-group'].hasValue() && object.spec.?schedulerName.orValue('') == 'scheduler-plugins-scheduler') || (object.metadata.?labels[?'kueue.x-k8s.io/pod-group-name'].hasValue()) || (object.metadata.?labels[?'kueue.x-k8s.io/managed'].hasValue()) || (object.metadata.?labels[?'muster/job-uid'].hasValue()) || (object.metadata.?annotations[?'kueue.x-k8s.io/pod-group-name'].hasValue()) || (object.metadata.?annotations[?'kueue.x-k8s.io/pod-suspending-parent'].hasValue())) && !(!(object.metadata.?labels[?'kueue.x-k8s.io/managed'].hasValue() || object.spec.?schedulingGates.orValue([]).exists(g, g.name in ['kueue.x-k8s.io/admission'])) && (object.metadata.?labels[?'muster/job-uid'].hasValue() && object.spec.?schedulingGates.orValue([]).exists(g, g.name in ['muster/placement']) || (object.metadata.?labels[?'muster/job-uid'].hasValue() || object.metadata.?labels[?'kueue.x-k8s.io/podset'].hasValue()) && object.metadata.?ownerReferences.orValue([]).exists(r, r.?controller.orValue(false) && r.apiVersion == 'batch/v1' && r.kind == 'Job') && authorizer.group('batch').resource('jobs').subresource('status').namespace(request.namespace).check('update').allowed() || !(object.metadata.?labels[?'muster/job-uid'].hasValue() || object.metadata.?labels[?'kueue.x-k8s.io/podset'].hasValue()) && object.metadata.?ownerReferences.orValue([]).exists(r, r.?controller.orValue(false) && r.apiVersion == 'apps/v1' && r.kind == 'DaemonSet') && authorizer.group('apps').resource('daemonsets').subresource('status').namespace(request.namespace).check('update').allowed() || object.metadata.?annotations[?'kubernetes.io/config.mirror'].hasValue() && 'system:nodes' in request.userInfo.?groups.orValue([])) || object.metadata.?labels[?'muster/job-uid'].hasValue() && (request.?dryRun.orValue(false) || !object.metadata.?ownerReferences.orValue([]).exists(r, r.?controller.orValue(false) && r.apiVersion in ['v1', 'apps/v1'])) && authorizer.group('kueue.x-k8s.io').resource('workloads').subresource('status').namespace(request.namespace).check('patch').allowed())
  failurePolicy: Fail
  timeoutSeconds: 10
  admissionReviewVersions:
  - v1
  sideEffects: None
  clientConfig:
    service:
      namespace: '{{ .Release.Namespace }}'
      name: muster
      path: /jobs/pods
- name: default-queue.pods.muster.local
  rules:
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
  - name: needs-muster
    expression: (((object.spec.containers.exists(c, has(c.resources) && has(c.resources.limits) && c.resources.limits.exists(r, r.contains('/') && string(c.resources.limits[r]) != '0' && r.matches('(?i)(^|[.])(nvidia[.]com|amd[.]com|habana[.]ai|graphcore[.]ai|tenstorrent[.]com|xilinx[.]com|deviceclass[.]resource[.]kubernetes[.]io)/|(^|[-_./])(v?gpu|tpu|npu|xpu|mlu|dcu|fpga|neuron|ascend)'))) || object.spec.?initContainers.orValue([]).exists(c, has(c.resources) && has(c.resources.limits) && c.resources.limits.exists(r, r.contains('/') && string(c.resources.limits[r]) != '0' && r.matches('(?i)(^|[.])(nvidia[.]com|amd[.]com|habana[.]ai|graphcore[.]ai|tenstorrent[.]com|xilinx[.]com|deviceclass[.]resource[.]kubernetes[.]io)/|(^|[-_./])(v?gpu|tpu|npu|xpu|mlu|dcu|fpga|neuron|ascend)'))) || size(object.spec.?resourceClaims.orValue([])) > 0)) || (object.spec.?schedulerName.orValue('') == 'volcano') || (object.metadata.?labels[?'scheduling.x-k8s.io/pod-group'].hasValue()) || (object.metadata.?ownerReferences.orValue([]).exists(r, r.?controller.orValue(false) && r.apiVersion == 'apps/v1' && r.kind == 'ReplicaSet')) || (object.metadata.?labels[?'leaderworkerset.sigs.k8s.io/name'].hasValue()) || (object.metadata.?ownerReferences.orValue([]).exists(r, r.?controller.orValue(false) && r.apiVersion == 'apps/v1' && r.kind == 'StatefulSet'))) && !object.spec.?schedulingGates.orValue([]).exists(g, g.name in ['muster/placement', 'kueue.x-k8s.io/admission']) && !(!(object.metadata.?labels[?'kueue.x-k8s.io/managed'].hasValue() || object.spec.?schedulingGates.orValue([]).exists(g, g.name in ['kueue.x-k8s.io/admission'])) && (object.metadata.?labels[?'muster/job-uid'].hasValue() && object.spec.?schedulingGates.orValue([]).exists(g, g.name in ['muster/placement']) || (object.metadata.?labels[?'muster/job-uid'].hasValue() || object.metadata.?labels[?'kueue.x-k8s.io/podset'].hasValue()) && object.metadata.?ownerReferences.orValue([]).exists(r, r.?controller.orValue(false) && r.apiVersion == 'batch/v1' && r.kind == 'Job') && authorizer.group('batch').resource('jobs').subresource('status').namespace(request.namespace).check('update').allowed() || !(object.metadata.?labels[?'muster/job-uid'].hasValue() || object.metadata.?labels[?'kueue.x-k8s.io/podset'].hasValue()) && object.metadata.?ownerReferences.orValue([]).exists(r, r.?controller.orValue(false) && r.apiVersion == 'apps/v1' && r.kind == 'DaemonSet') && authorizer.group('apps').resource('daemonsets').subresource('status').namespace(request.namespace).check('update').allowed() || object.metadata.?annotations[?'kubernetes.io/config.mirror'].hasValue() && 'system:nodes' in request.userInfo.?groups.orValue([])) || object.metadata.?labels[?'muster/job-uid'].hasValue() && (request.?dryRun.orValue(false) || !object.metadata.?ownerReferences.orValue([]).exists(r, r.?controller.orValue(false) && r.apiVersion in ['v1', 'apps/v1'])) && authorizer.group('kueue.x-k8s.io').resource('workloads').subresource('status').namespace(request.namespace).check('patch').allowed())
  failurePolicy: Ignore
  timeoutSeconds: 3
  reinvocationPolicy: IfNeeded
  admissionReviewVersions:
  - v1
  sideEffects: None
  clientConfig:
    service:
      namespace: '{{ .Release.Namespace }}'
      name: muster
      path: /jobs/pods
- name: status.workloads.muster.local
  rules:
  - apiGroups:
    - kueue.x-k8s.io
    apiVersions:
    - '*'
    resources:
    - workloads/status
    operations:
    - UPDATE
  matchConditions:
  - name: needs-muster
    expression: oldObject.?status.?muster.hasValue() && !object.?status.?muster.hasValue() || oldObject.?status.?admission.?podSetAssignments[?0].?pin.hasValue() && !object.?status.?admission.?podSetAssignments[?0].?pin.hasValue() && has(object.status.admission)
  failurePolicy: Fail
  timeoutSeconds: 10
  admissionReviewVersions:
  - v1
  sideEffects: None
  clientConfig:
    service:
      namespace: '{{ .Release.Namespace }}'
      name: muster
      path: /jobs/workload-statuses
- name: default-queue.jobs.muster.local
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
  matchConditions:
  - name: needs-muster
    expression: '!(object.metadata.?ownerReferences.orValue([]).exists(r, r.?controller.orValue(false) && r.kind in [''JobSet'', ''RayJob'', ''TrainJob'']) && (object.spec.?suspend.orValue(false) && !(object.metadata.?labels[?''kueue.x-k8s.io/queue-name''].orValue('''') != '''' || object.metadata.?annotations[?''scheduling.volcano.sh/queue-name''].orValue('''') != '''') || [object.spec.template].all(t, t.?spec.?schedulingGates.orValue([]).exists(g, g.name == ''muster/placement'') && t.?metadata.?labels[?''muster/job-uid''].orValue(object.metadata.?uid.orValue('''')) != object.metadata.?uid.orValue('''')))) && (object.metadata.?labels[?''kueue.x-k8s.io/queue-name''] != optional.of('''') || !authorizer.group(''kueue.x-k8s.io'').resource(''workloads'').subresource(''status'').namespace(request.namespace).check(''patch'').allowed())'
  failurePolicy: Ignore
  timeoutSeconds: 3
  reinvocationPolicy: IfNeeded
  rules:
  - apiGroups:
    - batch
    apiVersions:
    - v1
    resources:
    - jobs
    operations:
    - CREATE
  admissionReviewVersions:
  - v1
  sideEffects: None
  clientConfig:
    service:
      namespace: '{{ .Release.Namespace }}'
      name: muster
      path: /jobs
- name: suspend.jobs.muster.local
  objectSelector:
    matchExpressions:
    - key: kueue.x-k8s.io/queue-name
      operator: Exists
  matchConditions:
  - name: needs-muster
    expression: object.metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') != '' && object.spec.?managedBy.orValue('kubernetes.io/job-controller') == 'kubernetes.io/job-controller' && (!object.spec.suspend || object.spec.template.spec.?schedulerName.orValue('') == 'volcano') && !(object.metadata.?ownerReferences.orValue([]).exists(r, r.?controller.orValue(false) && r.kind in ['JobSet', 'RayJob', 'TrainJob']) && (object.spec.?suspend.orValue(false) && !(object.metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') != '' || object.metadata.?annotations[?'scheduling.volcano.sh/queue-name'].orValue('') != '') || [object.spec.template].all(t, t.?spec.?schedulingGates.orValue([]).exists(g, g.name == 'muster/placement') && t.?metadata.?labels[?'muster/job-uid'].orValue(object.metadata.?uid.orValue('')) != object.metadata.?uid.orValue(''))))
  failurePolicy: Fail
  timeoutSeconds: 10
  reinvocationPolicy: IfNeeded
  rules:
  - apiGroups:
    - batch
    apiVersions:
    - v1
    resources:
    - jobs
    operations:
    - CREATE
  admissionReviewVersions:
  - v1
  sideEffects: None
  clientConfig:
    service:
      namespace: '{{ .Release.Namespace }}'
      name: muster
      path: /jobs
- name: keep-running.jobs.muster.local
  matchConditions:
  - name: needs-muster
    expression: (oldObject.metadata.?annotations[?'muster/undo'].hasValue() && object.spec.suspend && !oldObject.spec.suspend || (oldObject.metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') != '' || oldObject.metadata.?annotations[?'muster/undo'].hasValue()) && oldObject.spec.?podReplacementPolicy.orValue('') == 'Failed' && object.spec.?podReplacementPolicy.orValue('') != 'Failed') && !(request.options.?fieldManager.orValue('') == 'muster')
  failurePolicy: Fail
  timeoutSeconds: 10
  reinvocationPolicy: IfNeeded
  rules:
  - apiGroups:
    - batch
    apiVersions:
    - v1
    resources:
    - jobs
    operations:
    - UPDATE
  admissionReviewVersions:
  - v1
  sideEffects: None
  clientConfig:
    service:
      namespace: '{{ .Release.Namespace }}'
      name: muster
      path: /jobs/updates
- name: reapply.jobs.muster.local
  matchConditions:
  - name: needs-muster
    expression: '!(request.options.?fieldManager.orValue('''') == ''muster'') && ((oldObject.metadata.?labels[?''kueue.x-k8s.io/queue-name''].orValue('''') != '''' || oldObject.metadata.?annotations[?''muster/undo''].hasValue()) || oldObject.metadata.?annotations[?''scheduling.volcano.sh/queue-name''].orValue('''') != '''' || oldObject.spec.template.?metadata.?annotations[?''scheduling.volcano.sh/queue-name''].orValue('''') != '''') && (object.spec != oldObject.spec || !has(object.metadata.creationTimestamp) || object.metadata.creationTimestamp == null)'
  failurePolicy: Ignore
  timeoutSeconds: 3
  reinvocationPolicy: IfNeeded
  rules:
  - apiGroups:
    - batch
    apiVersions:
    - v1
    resources:
    - jobs
    operations:
    - UPDATE
  admissionReviewVersions:
  - v1
  sideEffects: None
  clientConfig:
    service:
      namespace: '{{ .Release.Namespace }}'
      name: muster
      path: /jobs/updates
- name: ownership.jobs.muster.local
  rules:
  - apiGroups:
    - batch
    apiVersions:
    - '*'
    resources:
    - jobs
    operations:
    - UPDATE
  matchConditions:
  - name: needs-muster
    expression: object.metadata.?managedFields.orValue([]).exists(m, m.operation == 'Apply' && !has(m.subresource)) && object.metadata.?managedFields.orValue([]).exists(m, m.manager == 'muster' && m.operation == 'Update' && m.?fieldsV1[?'f:spec'].orValue({}).exists(name, name in ['f:suspend', 'f:parallelism', 'f:completions', 'f:podReplacementPolicy']))
  reinvocationPolicy: IfNeeded
  failurePolicy: Ignore
  timeoutSeconds: 3
  admissionReviewVersions:
  - v1
  sideEffects: None
  clientConfig:
    service:
      namespace: '{{ .Release.Namespace }}'
      name: muster
      path: /jobs/ownership
- name: respelling.jobs.muster.local
  rules:
  - apiGroups:
    - batch.volcano.sh
    apiVersions:
    - v1alpha1
    resources:
    - jobs
    operations:
    - UPDATE
  matchConditions:
  - name: edits-the-spec
    expression: has(object.spec) && has(oldObject.spec) && object.spec != oldObject.spec
  failurePolicy: Ignore
  timeoutSeconds: 5
  admissionReviewVersions:
  - v1
  sideEffects: None
  clientConfig:
    service:
      namespace: '{{ .Release.Namespace }}'
      name: muster
      path: /jobs/volcano-updates
- name: suspend.jobsets.muster.local
  rules:
  - apiGroups:
    - jobset.x-k8s.io
    apiVersions:
    - '*'
    resources:
    - jobsets
    operations:
    - CREATE
    - UPDATE
  matchConditions:
  - name: queued-by-muster
    expression: has(object.spec) && !has(object.runBy) && object.spec.?managedBy.orValue('') in ['', 'jobset.sigs.k8s.io/jobset-controller'] && !(false) && !(object.metadata.?ownerReferences.orValue([]).exists(r, r.?controller.orValue(false) && r.kind in ['JobSet', 'RayJob', 'TrainJob']) && (object.spec.?suspend.orValue(false) && !(object.metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') != '' || object.metadata.?annotations[?'scheduling.volcano.sh/queue-name'].orValue('') != '') || (object.spec.?replicatedJobs.orValue([]).map(j, j.template.spec.template)).all(t, t.?spec.?schedulingGates.orValue([]).exists(g, g.name == 'muster/placement') && t.?metadata.?labels[?'muster/job-uid'].orValue(object.metadata.?uid.orValue('')) != object.metadata.?uid.orValue(''))))
  - name: needs-muster
    expression: 'oldObject == null ? !(request.namespace == ''kube-system'' && !(object.metadata.?labels[?''kueue.x-k8s.io/queue-name''].orValue('''') != '''') || object.metadata.?labels[?''kueue.x-k8s.io/queue-name''] == optional.of('''') && authorizer.group(''kueue.x-k8s.io'').resource(''workloads'').subresource(''status'').namespace(request.namespace).check(''patch'').allowed()) : !(request.options.?fieldManager.orValue('''') == ''muster'') && ((oldObject.metadata.?labels[?''kueue.x-k8s.io/queue-name''].orValue('''') != '''' || oldObject.metadata.?annotations[?''scheduling.volcano.sh/queue-name''].orValue('''') != '''') || oldObject.metadata.?annotations[?''muster/undo''].hasValue())'
  reinvocationPolicy: IfNeeded
  failurePolicy: Ignore
  timeoutSeconds: 3
  admissionReviewVersions:
  - v1
  sideEffects: None
  clientConfig:
    service:
      namespace: '{{ .Release.Namespace }}'
      name: muster
      path: /jobs/jobsets
- name: ownership.jobsets.muster.local
  rules:
  - apiGroups:
    - jobset.x-k8s.io
    apiVersions:
    - '*'
    resources:
    - jobsets
    operations:
    - UPDATE
  matchConditions:
  - name: needs-muster
    expression: object.metadata.?managedFields.orValue([]).exists(m, m.operation == 'Apply' && !has(m.subresource)) && object.metadata.?managedFields.orValue([]).exists(m, m.manager == 'muster' && m.operation == 'Update' && m.?fieldsV1[?'f:spec'].orValue({}).exists(name, true))
  reinvocationPolicy: IfNeeded
  failurePolicy: Ignore
  timeoutSeconds: 3
  admissionReviewVersions:
  - v1
  sideEffects: None
  clientConfig:
    service:
      namespace: '{{ .Release.Namespace }}'
      name: muster
      path: /jobs/jobsets/ownership
- name: suspend.trainjobs.muster.local
  rules:
  - apiGroups:
    - trainer.kubeflow.org
    apiVersions:
    - '*'
    resources:
    - trainjobs
    operations:
    - CREATE
    - UPDATE
  matchConditions:
  - name: queued-by-muster
    expression: has(object.spec) && !has(object.runBy) && object.spec.?managedBy.orValue('') in ['', 'trainer.kubeflow.org/trainjob-controller'] && !(false) && !false
  - name: needs-muster
    expression: 'oldObject == null ? !(request.namespace == ''kube-system'' && !(object.metadata.?labels[?''kueue.x-k8s.io/queue-name''].orValue('''') != '''') || object.metadata.?labels[?''kueue.x-k8s.io/queue-name''] == optional.of('''') && authorizer.group(''kueue.x-k8s.io'').resource(''workloads'').subresource(''status'').namespace(request.namespace).check(''patch'').allowed()) : !(request.options.?fieldManager.orValue('''') == ''muster'') && ((oldObject.metadata.?labels[?''kueue.x-k8s.io/queue-name''].orValue('''') != '''' || oldObject.metadata.?annotations[?''scheduling.volcano.sh/queue-name''].orValue('''') != '''') || oldObject.metadata.?annotations[?''muster/undo''].hasValue())'
  reinvocationPolicy: IfNeeded
  failurePolicy: Ignore
  timeoutSeconds: 3
  admissionReviewVersions:
  - v1
  sideEffects: None
  clientConfig:
    service:
      namespace: '{{ .Release.Namespace }}'
      name: muster
      path: /jobs/trainjobs
- name: ownership.trainjobs.muster.local
  rules:
  - apiGroups:
    - trainer.kubeflow.org
    apiVersions:
    - '*'
    resources:
    - trainjobs
    operations:
    - UPDATE
  matchConditions:
  - name: needs-muster
    expression: object.metadata.?managedFields.orValue([]).exists(m, m.operation == 'Apply' && !has(m.subresource)) && object.metadata.?managedFields.orValue([]).exists(m, m.manager == 'muster' && m.operation == 'Update' && m.?fieldsV1[?'f:spec'].orValue({}).exists(name, true))
  reinvocationPolicy: IfNeeded
  failurePolicy: Ignore
  timeoutSeconds: 3
  admissionReviewVersions:
  - v1
  sideEffects: None
  clientConfig:
    service:
      namespace: '{{ .Release.Namespace }}'
      name: muster
      path: /jobs/trainjobs/ownership
- name: suspend.rayjobs.muster.local
  rules:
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
  - name: queued-by-muster
    expression: 'has(object.spec) && !has(object.runBy) && object.spec.?managedBy.orValue('''') in ['''', ''ray.io/kuberay-operator''] && !(object.spec.?clusterSelector.orValue({}).size() > 0) && !(object.metadata.?ownerReferences.orValue([]).exists(r, r.?controller.orValue(false) && r.kind in [''JobSet'', ''RayJob'', ''TrainJob'']) && (object.spec.?suspend.orValue(false) && !(object.metadata.?labels[?''kueue.x-k8s.io/queue-name''].orValue('''') != '''' || object.metadata.?annotations[?''scheduling.volcano.sh/queue-name''].orValue('''') != '''') || ((has(object.spec.rayClusterSpec) ? [object.spec.rayClusterSpec.headGroupSpec.template] + object.spec.rayClusterSpec.?workerGroupSpecs.orValue([]).map(g, g.template) : []) + (object.spec.?submissionMode.orValue(''K8sJobMode'') == ''K8sJobMode'' ? [object.spec.?submitterPodTemplate.orValue({})] : [])).all(t, t.?spec.?schedulingGates.orValue([]).exists(g, g.name == ''muster/placement'') && t.?metadata.?labels[?''muster/job-uid''].orValue(object.metadata.?uid.orValue('''')) != object.metadata.?uid.orValue(''''))))'
  - name: needs-muster
    expression: 'oldObject == null ? !(request.namespace == ''kube-system'' && !(object.metadata.?labels[?''kueue.x-k8s.io/queue-name''].orValue('''') != '''') || object.metadata.?labels[?''kueue.x-k8s.io/queue-name''] == optional.of('''') && authorizer.group(''kueue.x-k8s.io'').resource(''workloads'').subresource(''status'').namespace(request.namespace).check(''patch'').allowed()) : !(request.options.?fieldManager.orValue('''') == ''muster'') && ((oldObject.metadata.?labels[?''kueue.x-k8s.io/queue-name''].orValue('''') != '''' || oldObject.metadata.?annotations[?''scheduling.volcano.sh/queue-name''].orValue('''') != '''') || oldObject.metadata.?annotations[?''muster/undo''].hasValue())'
  reinvocationPolicy: IfNeeded
  failurePolicy: Ignore
  timeoutSeconds: 3
  admissionReviewVersions:
  - v1
  sideEffects: None
  clientConfig:
    service:
      namespace: '{{ .Release.Namespace }}'
      name: muster
      path: /jobs/rayjobs
- name: ownership.rayjobs.muster.local
  rules:
  - apiGroups:
    - ray.io
    apiVersions:
    - '*'
    resources:
    - rayjobs
    operations:
    - UPDATE
  matchConditions:
  - name: needs-muster
    expression: object.metadata.?managedFields.orValue([]).exists(m, m.operation == 'Apply' && !has(m.subresource)) && object.metadata.?managedFields.orValue([]).exists(m, m.manager == 'muster' && m.operation == 'Update' && m.?fieldsV1[?'f:spec'].orValue({}).exists(name, true))
  reinvocationPolicy: IfNeeded
  failurePolicy: Ignore
  timeoutSeconds: 3
  admissionReviewVersions:
  - v1
  sideEffects: None
  clientConfig:
    service:
      namespace: '{{ .Release.Namespace }}'
      name: muster
      path: /jobs/rayjobs/ownership
- name: suspend.rayclusters.muster.local
  rules:
  - apiGroups:
    - ray.io
    apiVersions:
    - '*'
    resources:
    - rayclusters
    operations:
    - CREATE
    - UPDATE
  matchConditions:
  - name: queued-by-muster
    expression: has(object.spec) && !has(object.runBy) && object.spec.?managedBy.orValue('') in ['', 'ray.io/kuberay-operator'] && !(false) && !(object.metadata.?ownerReferences.orValue([]).exists(r, r.?controller.orValue(false) && r.kind in ['JobSet', 'RayJob', 'TrainJob']) && (object.spec.?suspend.orValue(false) && !(object.metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') != '' || object.metadata.?annotations[?'scheduling.volcano.sh/queue-name'].orValue('') != '') || ([object.spec.headGroupSpec.template] + object.spec.?workerGroupSpecs.orValue([]).map(g, g.template)).all(t, t.?spec.?schedulingGates.orValue([]).exists(g, g.name == 'muster/placement') && t.?metadata.?labels[?'muster/job-uid'].orValue(object.metadata.?uid.orValue('')) != object.metadata.?uid.orValue(''))))
  - name: needs-muster
    expression: 'oldObject == null ? !(request.namespace == ''kube-system'' && !(object.metadata.?labels[?''kueue.x-k8s.io/queue-name''].orValue('''') != '''') || object.metadata.?labels[?''kueue.x-k8s.io/queue-name''] == optional.of('''') && authorizer.group(''kueue.x-k8s.io'').resource(''workloads'').subresource(''status'').namespace(request.namespace).check(''patch'').allowed()) : !(request.options.?fieldManager.orValue('''') == ''muster'') && ((oldObject.metadata.?labels[?''kueue.x-k8s.io/queue-name''].orValue('''') != '''' || oldObject.metadata.?annotations[?''scheduling.volcano.sh/queue-name''].orValue('''') != '''') || oldObject.metadata.?annotations[?''muster/undo''].hasValue())'
  reinvocationPolicy: IfNeeded
  failurePolicy: Ignore
  timeoutSeconds: 3
  admissionReviewVersions:
  - v1
  sideEffects: None
  clientConfig:
    service:
      namespace: '{{ .Release.Namespace }}'
      name: muster
      path: /jobs/rayclusters
- name: ownership.rayclusters.muster.local
  rules:
  - apiGroups:
    - ray.io
    apiVersions:
    - '*'
    resources:
    - rayclusters
    operations:
    - UPDATE
  matchConditions:
  - name: needs-muster
    expression: object.metadata.?managedFields.orValue([]).exists(m, m.operation == 'Apply' && !has(m.subresource)) && object.metadata.?managedFields.orValue([]).exists(m, m.manager == 'muster' && m.operation == 'Update' && m.?fieldsV1[?'f:spec'].orValue({}).exists(name, true))
  reinvocationPolicy: IfNeeded
  failurePolicy: Ignore
  timeoutSeconds: 3
  admissionReviewVersions:
  - v1
  sideEffects: None
  clientConfig:
    service:
      namespace: '{{ .Release.Namespace }}'
      name: muster
      path: /jobs/rayclusters/ownership
- name: ray-cleanup.jobs.muster.local
  rules:
  - apiGroups:
    - batch
    apiVersions:
    - '*'
    resources:
    - jobs
    operations:
    - CREATE
  matchConditions:
  - name: needs-muster
    expression: object.metadata.?ownerReferences.orValue([]).exists(r, r.kind == 'RayCluster') && object.spec.template.?spec.?schedulingGates.orValue([]).exists(g, g.name == 'muster/placement')
  failurePolicy: Ignore
  timeoutSeconds: 3
  admissionReviewVersions:
  - v1
  sideEffects: None
  clientConfig:
    service:
      namespace: '{{ .Release.Namespace }}'
      name: muster
      path: /jobs/ray-cleanup
- failurePolicy: Ignore
  timeoutSeconds: 3
  name: scheduler.pods.muster.local
  rules:
  - apiGroups:
    - ''
    apiVersions:
    - '*'
    resources:
    - pods
    operations:
    - CREATE
  matchConditions:
  - name: needs-muster
    expression: object.spec.?schedulerName.orValue('') == 'volcano'
  admissionReviewVersions:
  - v1
  sideEffects: None
  clientConfig:
    service:
      namespace: '{{ .Release.Namespace }}'
      name: muster
      path: /jobs/pod-schedulers
- failurePolicy: Ignore
  timeoutSeconds: 3
  name: reapply.pods.muster.local
  rules:
  - apiGroups:
    - ''
    apiVersions:
    - '*'
    resources:
    - pods
    operations:
    - UPDATE
  matchConditions:
  - name: needs-muster
    expression: (object.spec.?schedulerName.orValue('') == 'volcano' || object.spec.?schedulerName.orValue('') == 'scheduler-plugins-scheduler') && oldObject.spec.schedulerName == 'default-scheduler'
  admissionReviewVersions:
  - v1
  sideEffects: None
  clientConfig:
    service:
      namespace: '{{ .Release.Namespace }}'
      name: muster
      path: /jobs/pod-updates
- name: submitter.jobs.muster.local
  rules:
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
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
  matchConditions:
  - name: needs-muster
    expression: 'object.metadata.?annotations[?''muster/submitted-by''] != (oldObject == null ? optional.of(request.userInfo.username) : oldObject.metadata.?annotations[?''muster/submitted-by''])'
  reinvocationPolicy: IfNeeded
  failurePolicy: Ignore
  timeoutSeconds: 3
  admissionReviewVersions:
  - v1
  sideEffects: None
  clientConfig:
    service:
      namespace: '{{ .Release.Namespace }}'
      name: muster
      path: /jobs/submitters

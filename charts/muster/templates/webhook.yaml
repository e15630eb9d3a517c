# Written by charts/generate.py. Edit src/muster/formats instead.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: muster-service
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
webhooks:
- name: suspend.jobs.muster.local
  objectSelector:
    matchExpressions:
    - key: kueue.x-k8s.io/queue-name
      operator: Exists
  matchConditions:
  - name: needs-muster
    expression: '!has(object.spec.suspend) || !object.spec.suspend || object.spec.template.spec.?schedulerName.orValue('''') == ''volcano'''
  failurePolicy: Fail
  timeoutSeconds: 10
  admissionReviewVersions:
  - v1
  sideEffects: None
  clientConfig:
    service:
      namespace: '{{ .Release.Namespace }}'
      name: muster
      path: /jobs
  rules:
  - apiGroups:
    - batch
    apiVersions:
    - v1
    resources:
    - jobs
    operations:
    - CREATE
- name: default-queue.jobs.muster.local
  objectSelector:
    matchExpressions:
    - key: kueue.x-k8s.io/queue-name
      operator: DoesNotExist
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
  failurePolicy: Ignore
  timeoutSeconds: 3
  admissionReviewVersions:
  - v1
  sideEffects: None
  clientConfig:
    service:
      namespace: '{{ .Release.Namespace }}'
      name: muster
      path: /jobs
  rules:
  - apiGroups:
    - batch
    apiVersions:
    - v1
    resources:
    - jobs
    operations:
    - CREATE
- name: respelling.jobs.muster.local
  admissionReviewVersions:
  - v1
  sideEffects: None
  clientConfig:
    service:
      namespace: '{{ .Release.Namespace }}'
      name: muster
      path: /jobs/volcano-updates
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

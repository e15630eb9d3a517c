# Written by charts/generate.py. Edit the Python source instead.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: muster
  namespace: '{{ .Release.Namespace }}'
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-controller
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
rules:
- apiGroups:
  - kueue.x-k8s.io
  resources:
  - resourceflavors
  - clusterqueues
  - localqueues
  - cohorts
  - workloadpriorityclasses
  - admissionchecks
  - provisioningrequestconfigs
  - topologies
  - workloads
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - batch.volcano.sh
  resources:
  - jobs
  - cronjobs
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - scheduling.volcano.sh
  resources:
  - queues
  - podgroups
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - bus.volcano.sh
  resources:
  - commands
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - topology.volcano.sh
  resources:
  - hypernodes
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - flow.volcano.sh
  resources:
  - jobflows
  - jobtemplates
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - kubeflow.org
  resources:
  - pytorchjobs
  - tfjobs
  - xgboostjobs
  - jaxjobs
  - paddlejobs
  - mpijobs
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - jobset.x-k8s.io
  resources:
  - jobsets
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - trainer.kubeflow.org
  resources:
  - trainjobs
  - trainingruntimes
  - clustertrainingruntimes
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - muster.local
  resources:
  - uploads
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - batch
  resources:
  - jobs
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ray.io
  resources:
  - rayjobs
  - rayclusters
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - autoscaling.x-k8s.io
  resources:
  - provisioningrequests
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - scheduling.x-k8s.io
  resources:
  - podgroups
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - leaderworkerset.x-k8s.io
  resources:
  - leaderworkersets
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ''
  resources:
  - pods
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ''
  resources:
  - nodes
  - resourcequotas
  - namespaces
  - limitranges
  - persistentvolumes
  - persistentvolumeclaims
  - events
  verbs:
  - list
  - watch
- apiGroups:
  - node.k8s.io
  resources:
  - runtimeclasses
  verbs:
  - list
  - watch
- apiGroups:
  - scheduling.k8s.io
  resources:
  - priorityclasses
  verbs:
  - list
  - watch
- apiGroups:
  - storage.k8s.io
  resources:
  - storageclasses
  verbs:
  - list
  - watch
- apiGroups:
  - policy
  resources:
  - poddisruptionbudgets
  verbs:
  - list
  - watch
- apiGroups:
  - resource.k8s.io
  resources:
  - resourceclaims
  - resourceclaimtemplates
  - deviceclasses
  - resourceslices
  verbs:
  - list
  - watch
- apiGroups:
  - apps
  resources:
  - replicasets
  - deployments
  - statefulsets
  verbs:
  - get
- apiGroups:
  - karpenter.sh
  resources:
  - nodepools
  verbs:
  - list
- apiGroups:
  - batch
  resources:
  - jobs
  verbs:
  - patch
- apiGroups:
  - batch.volcano.sh
  resources:
  - jobs
  verbs:
  - patch
- apiGroups:
  - kubeflow.org
  resources:
  - pytorchjobs
  - tfjobs
  - xgboostjobs
  - jaxjobs
  - paddlejobs
  - mpijobs
  verbs:
  - patch
- apiGroups:
  - jobset.x-k8s.io
  resources:
  - jobsets
  verbs:
  - patch
- apiGroups:
  - trainer.kubeflow.org
  resources:
  - trainjobs
  verbs:
  - patch
- apiGroups:
  - ray.io
  resources:
  - rayjobs
  - rayclusters
  verbs:
  - patch
- apiGroups:
  - batch
  resources:
  - jobs/status
  verbs:
  - patch
- apiGroups:
  - batch.volcano.sh
  resources:
  - jobs/status
  verbs:
  - patch
- apiGroups:
  - kubeflow.org
  resources:
  - pytorchjobs/status
  - tfjobs/status
  - xgboostjobs/status
  - jaxjobs/status
  - paddlejobs/status
  - mpijobs/status
  verbs:
  - patch
- apiGroups:
  - jobset.x-k8s.io
  resources:
  - jobsets/status
  verbs:
  - patch
- apiGroups:
  - trainer.kubeflow.org
  resources:
  - trainjobs/status
  verbs:
  - patch
- apiGroups:
  - ray.io
  resources:
  - rayjobs/status
  - rayclusters/status
  verbs:
  - patch
- apiGroups:
  - kueue.x-k8s.io
  resources:
  - workloads
  verbs:
  - create
  - patch
  - delete
- apiGroups:
  - kueue.x-k8s.io
  resources:
  - workloads/status
  - clusterqueues/status
  - localqueues/status
  - cohorts/status
  verbs:
  - patch
- apiGroups:
  - kueue.x-k8s.io
  resources:
  - admissionchecks/status
  verbs:
  - patch
- apiGroups:
  - kueue.x-k8s.io
  resources:
  - clusterqueues
  verbs:
  - patch
- apiGroups:
  - batch.volcano.sh
  resources:
  - jobs
  verbs:
  - delete
- apiGroups:
  - batch.volcano.sh
  resources:
  - jobs/finalizers
  verbs:
  - update
- apiGroups:
  - scheduling.volcano.sh
  resources:
  - podgroups
  verbs:
  - create
  - patch
  - delete
- apiGroups:
  - scheduling.volcano.sh
  resources:
  - queues
  verbs:
  - create
  - patch
- apiGroups:
  - scheduling.volcano.sh
  resources:
  - queues/status
  verbs:
  - patch
- apiGroups:
  - topology.volcano.sh
  resources:
  - hypernodes/status
  verbs:
  - patch
- apiGroups:
  - bus.volcano.sh
  resources:
  - commands
  verbs:
  - delete
- apiGroups:
  - batch.volcano.sh
  resources:
  - jobs
  verbs:
  - create
- apiGroups:
  - batch.volcano.sh
  resources:
  - cronjobs/status
  verbs:
  - patch
- apiGroups:
  - flow.volcano.sh
  resources:
  - jobflows/status
  - jobtemplates/status
  verbs:
  - patch
- apiGroups:
  - batch.volcano.sh
  resources:
  - cronjobs/finalizers
  verbs:
  - update
- apiGroups:
  - flow.volcano.sh
  resources:
  - jobflows/finalizers
  verbs:
  - update
- apiGroups:
  - kubeflow.org
  resources:
  - pytorchjobs
  - tfjobs
  - xgboostjobs
  - jaxjobs
  - paddlejobs
  - mpijobs
  verbs:
  - delete
- apiGroups:
  - kubeflow.org
  resources:
  - pytorchjobs/finalizers
  - tfjobs/finalizers
  - xgboostjobs/finalizers
  - jaxjobs/finalizers
  - paddlejobs/finalizers
  - mpijobs/finalizers
  verbs:
  - update
- apiGroups:
  - jobset.x-k8s.io
  resources:
  - jobsets
  verbs:
  - delete
- apiGroups:
  - jobset.x-k8s.io
  resources:
  - jobsets/finalizers
  verbs:
  - update
- apiGroups:
  - trainer.kubeflow.org
  resources:
  - trainjobs
  verbs:
  - delete
- apiGroups:
  - trainer.kubeflow.org
  resources:
  - trainjobs/finalizers
  verbs:
  - update
- apiGroups:
  - trainer.kubeflow.org
  resources:
  - clustertrainingruntimes
  verbs:
  - create
- apiGroups:
  - batch
  resources:
  - jobs
  verbs:
  - create
  - delete
- apiGroups:
  - ''
  resources:
  - secrets
  resourceNames:
  - muster-clearml-agent
  verbs:
  - patch
- apiGroups:
  - autoscaling.x-k8s.io
  resources:
  - provisioningrequests
  verbs:
  - create
  - delete
- apiGroups:
  - ''
  resources:
  - podtemplates
  verbs:
  - get
  - create
  - delete
- apiGroups:
  - scheduling.x-k8s.io
  resources:
  - podgroups/status
  verbs:
  - patch
- apiGroups:
  - ''
  resources:
  - pods/status
  verbs:
  - patch
- apiGroups:
  - apps
  resources:
  - deployments
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - apps
  resources:
  - replicasets
  verbs:
  - get
- apiGroups:
  - apps
  resources:
  - statefulsets
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ''
  resources:
  - pods
  verbs:
  - create
  - patch
  - delete
- apiGroups:
  - ''
  resources:
  - pods/log
  verbs:
  - get
- apiGroups:
  - muster.local
  resources:
  - keptlogs
  verbs:
  - get
  - list
  - create
  - update
  - delete
- apiGroups:
  - ''
  resources:
  - configmaps
  - services
  - secrets
  - persistentvolumeclaims
  verbs:
  - get
  - create
  - delete
- apiGroups:
  - networking.k8s.io
  resources:
  - networkpolicies
  verbs:
  - get
  - create
  - delete
- apiGroups:
  - autoscaling
  resources:
  - horizontalpodautoscalers
  verbs:
  - get
  - create
  - delete
- apiGroups:
  - ''
  resources:
  - configmaps
  - services
  verbs:
  - patch
- apiGroups:
  - networking.k8s.io
  resources:
  - networkpolicies
  verbs:
  - patch
- apiGroups:
  - autoscaling
  resources:
  - horizontalpodautoscalers
  verbs:
  - patch
- apiGroups:
  - ''
  resources:
  - events
  verbs:
  - create
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - create
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  resourceNames:
  - muster
  verbs:
  - get
  - list
  - watch
  - update
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  resourceNames:
  - muster-heartbeat
  verbs:
  - patch
- apiGroups:
  - admissionregistration.k8s.io
  resources:
  - mutatingwebhookconfigurations
  resourceNames:
  - muster-service
  verbs:
  - get
  - patch
- apiGroups:
  - admissionregistration.k8s.io
  resources:
  - mutatingwebhookconfigurations
  resourceNames:
  - muster
  verbs:
  - delete
- apiGroups:
  - admissionregistration.k8s.io
  resources:
  - validatingadmissionpolicybindings
  resourceNames:
  - muster-submitters
  - muster-submitters-with-crds
  verbs:
  - get
- apiGroups:
  - apiregistration.k8s.io
  resources:
  - apiservices
  resourceNames:
  - v1.history.muster.local
  - v1beta1.visibility.kueue.x-k8s.io
  - v1beta2.visibility.kueue.x-k8s.io
  verbs:
  - get
  - create
  - patch
  - delete
- apiGroups:
  - rbac.authorization.k8s.io
  resources:
  - clusterroles
  resourceNames:
  - muster-controller
  verbs:
  - get
- apiGroups:
  - authorization.k8s.io
  resources:
  - subjectaccessreviews
  verbs:
  - create
- apiGroups:
  - ''
  resources:
  - namespaces
  verbs:
  - get
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-webhook-registrar
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
rules:
- apiGroups:
  - admissionregistration.k8s.io
  resources:
  - mutatingwebhookconfigurations
  resourceNames:
  - muster
  verbs:
  - create
  - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-batch-admin
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
    rbac.kueue.x-k8s.io/batch-admin: 'true'
rules:
- apiGroups:
  - kueue.x-k8s.io
  resources:
  - resourceflavors
  - clusterqueues
  - localqueues
  - cohorts
  - workloadpriorityclasses
  - admissionchecks
  - provisioningrequestconfigs
  - topologies
  - workloads
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - patch
  - delete
  - deletecollection
- apiGroups:
  - batch.volcano.sh
  resources:
  - jobs
  - cronjobs
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - patch
  - delete
  - deletecollection
- apiGroups:
  - scheduling.volcano.sh
  resources:
  - queues
  - podgroups
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - patch
  - delete
  - deletecollection
- apiGroups:
  - bus.volcano.sh
  resources:
  - commands
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - patch
  - delete
  - deletecollection
- apiGroups:
  - topology.volcano.sh
  resources:
  - hypernodes
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - patch
  - delete
  - deletecollection
- apiGroups:
  - flow.volcano.sh
  resources:
  - jobflows
  - jobtemplates
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - patch
  - delete
  - deletecollection
- apiGroups:
  - kubeflow.org
  resources:
  - pytorchjobs
  - tfjobs
  - xgboostjobs
  - jaxjobs
  - paddlejobs
  - mpijobs
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - patch
  - delete
  - deletecollection
- apiGroups:
  - jobset.x-k8s.io
  resources:
  - jobsets
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - patch
  - delete
  - deletecollection
- apiGroups:
  - trainer.kubeflow.org
  resources:
  - trainjobs
  - trainingruntimes
  - clustertrainingruntimes
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - patch
  - delete
  - deletecollection
- apiGroups:
  - muster.local
  resources:
  - uploads
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - patch
  - delete
  - deletecollection
- apiGroups:
  - batch
  resources:
  - jobs
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - patch
  - delete
  - deletecollection
- apiGroups:
  - ray.io
  resources:
  - rayjobs
  - rayclusters
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - patch
  - delete
  - deletecollection
- apiGroups:
  - kubeflow.org
  resources:
  - pytorchjobs/scale
  - jaxjobs/scale
  - paddlejobs/scale
  verbs:
  - get
  - update
  - patch
- apiGroups:
  - kueue.x-k8s.io
  resources:
  - workloads/status
  verbs:
  - get
  - update
  - patch
- apiGroups:
  - resource.k8s.io
  resources:
  - resourceclaims
  - resourceclaimtemplates
  - deviceclasses
  - resourceslices
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - resource.k8s.io
  resources:
  - resourceclaimtemplates
  verbs:
  - create
  - update
  - patch
  - delete
  - deletecollection
- apiGroups:
  - visibility.kueue.x-k8s.io
  resources:
  - clusterqueues/pendingworkloads
  - localqueues/pendingworkloads
  verbs:
  - get
- apiGroups:
  - ''
  resources:
  - pods
  - events
  - nodes
  - resourcequotas
  - namespaces
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - apps
  resources:
  - deployments
  - statefulsets
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - leaderworkerset.x-k8s.io
  resources:
  - leaderworkersets
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ''
  resources:
  - pods/log
  verbs:
  - get
- apiGroups:
  - muster.local
  resources:
  - keptlogs
  verbs:
  - get
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-batch-user
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
    rbac.kueue.x-k8s.io/batch-user: 'true'
    rbac.authorization.k8s.io/aggregate-to-admin: 'true'
    rbac.authorization.k8s.io/aggregate-to-edit: 'true'
rules:
- apiGroups:
  - kueue.x-k8s.io
  resources:
  - localqueues
  - workloads
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - batch.volcano.sh
  resources:
  - jobs
  - cronjobs
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - bus.volcano.sh
  resources:
  - commands
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - scheduling.volcano.sh
  resources:
  - podgroups
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - flow.volcano.sh
  resources:
  - jobflows
  - jobtemplates
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - kubeflow.org
  resources:
  - pytorchjobs
  - tfjobs
  - xgboostjobs
  - jaxjobs
  - paddlejobs
  - mpijobs
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - jobset.x-k8s.io
  resources:
  - jobsets
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - trainer.kubeflow.org
  resources:
  - trainjobs
  - trainingruntimes
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - muster.local
  resources:
  - uploads
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - batch
  resources:
  - jobs
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ray.io
  resources:
  - rayjobs
  - rayclusters
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - visibility.kueue.x-k8s.io
  resources:
  - localqueues/pendingworkloads
  verbs:
  - get
- apiGroups:
  - batch
  resources:
  - jobs
  verbs:
  - create
  - update
  - patch
  - delete
  - deletecollection
- apiGroups:
  - batch.volcano.sh
  resources:
  - jobs
  verbs:
  - create
  - update
  - patch
  - delete
  - deletecollection
- apiGroups:
  - kubeflow.org
  resources:
  - pytorchjobs
  - tfjobs
  - xgboostjobs
  - jaxjobs
  - paddlejobs
  - mpijobs
  verbs:
  - create
  - update
  - patch
  - delete
  - deletecollection
- apiGroups:
  - jobset.x-k8s.io
  resources:
  - jobsets
  verbs:
  - create
  - update
  - patch
  - delete
  - deletecollection
- apiGroups:
  - trainer.kubeflow.org
  resources:
  - trainjobs
  verbs:
  - create
  - update
  - patch
  - delete
  - deletecollection
- apiGroups:
  - ray.io
  resources:
  - rayjobs
  - rayclusters
  verbs:
  - create
  - update
  - patch
  - delete
  - deletecollection
- apiGroups:
  - kubeflow.org
  resources:
  - pytorchjobs/scale
  - jaxjobs/scale
  - paddlejobs/scale
  verbs:
  - get
  - update
  - patch
- apiGroups:
  - ''
  resources:
  - pods
  - events
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - apps
  resources:
  - deployments
  - statefulsets
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - leaderworkerset.x-k8s.io
  resources:
  - leaderworkersets
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ''
  resources:
  - pods/log
  verbs:
  - get
- apiGroups:
  - ''
  resources:
  - pods/exec
  verbs:
  - get
  - create
- apiGroups:
  - ''
  resources:
  - pods/attach
  verbs:
  - get
  - create
- apiGroups:
  - resource.k8s.io
  resources:
  - resourceclaims
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - resource.k8s.io
  resources:
  - resourceclaimtemplates
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - patch
  - delete
  - deletecollection
- apiGroups:
  - muster.local
  resources:
  - keptlogs
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ''
  resources:
  - namespaces
  verbs:
  - get
- apiGroups:
  - kueue.x-k8s.io
  resources:
  - workloads
  verbs:
  - patch
- apiGroups:
  - bus.volcano.sh
  resources:
  - commands
  verbs:
  - create
- apiGroups:
  - scheduling.volcano.sh
  resources:
  - podgroups
  verbs:
  - create
  - update
  - patch
  - delete
  - deletecollection
- apiGroups:
  - batch.volcano.sh
  resources:
  - cronjobs
  verbs:
  - create
  - update
  - patch
  - delete
  - deletecollection
- apiGroups:
  - flow.volcano.sh
  resources:
  - jobflows
  - jobtemplates
  verbs:
  - create
  - update
  - patch
  - delete
  - deletecollection
- apiGroups:
  - muster.local
  resources:
  - uploads
  verbs:
  - create
  - patch
  - delete
- apiGroups:
  - ''
  resources:
  - secrets
  verbs:
  - create
- apiGroups:
  - autoscaling.x-k8s.io
  resources:
  - provisioningrequests
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - scheduling.x-k8s.io
  resources:
  - podgroups
  verbs:
  - get
  - list
  - watch
  - create
  - update
  - patch
  - delete
  - deletecollection
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-batch-viewer
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
    rbac.authorization.k8s.io/aggregate-to-view: 'true'
rules:
- apiGroups:
  - kueue.x-k8s.io
  resources:
  - localqueues
  - workloads
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - batch.volcano.sh
  resources:
  - jobs
  - cronjobs
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - bus.volcano.sh
  resources:
  - commands
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - scheduling.volcano.sh
  resources:
  - podgroups
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - flow.volcano.sh
  resources:
  - jobflows
  - jobtemplates
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - kubeflow.org
  resources:
  - pytorchjobs
  - tfjobs
  - xgboostjobs
  - jaxjobs
  - paddlejobs
  - mpijobs
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - jobset.x-k8s.io
  resources:
  - jobsets
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - trainer.kubeflow.org
  resources:
  - trainjobs
  - trainingruntimes
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - muster.local
  resources:
  - uploads
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - batch
  resources:
  - jobs
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ray.io
  resources:
  - rayjobs
  - rayclusters
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - visibility.kueue.x-k8s.io
  resources:
  - localqueues/pendingworkloads
  verbs:
  - get
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-log-reader
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
    rbac.authorization.k8s.io/aggregate-to-view: 'true'
rules:
- apiGroups:
  - muster.local
  resources:
  - keptlogs
  verbs:
  - get
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-runtime-reader
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
rules:
- apiGroups:
  - trainer.kubeflow.org
  resources:
  - clustertrainingruntimes
  verbs:
  - get
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-queue-reader
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
rules:
- apiGroups:
  - kueue.x-k8s.io
  resources:
  - resourceflavors
  - clusterqueues
  - cohorts
  - workloadpriorityclasses
  - admissionchecks
  - provisioningrequestconfigs
  - topologies
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - scheduling.volcano.sh
  resources:
  - queues
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - topology.volcano.sh
  resources:
  - hypernodes
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - trainer.kubeflow.org
  resources:
  - clustertrainingruntimes
  verbs:
  - get
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: muster-controller
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: muster-controller
subjects:
- kind: ServiceAccount
  name: muster
  namespace: '{{ .Release.Namespace }}'
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: muster-runtime-reader
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: muster-runtime-reader
subjects:
- apiGroup: rbac.authorization.k8s.io
  kind: Group
  name: system:authenticated
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: muster-heartbeat
  namespace: kube-public
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
rules:
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  resourceNames:
  - muster-heartbeat
  verbs:
  - get
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: muster-heartbeat
  namespace: kube-public
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: muster-heartbeat
subjects:
- apiGroup: rbac.authorization.k8s.io
  kind: Group
  name: system:authenticated
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-api-caller
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
rules:
- apiGroups:
  - history.muster.local
  resources:
  - '*'
  verbs:
  - get
  - list
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: muster-api-caller
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/managed-by: muster
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: muster-api-caller
subjects:
- apiGroup: rbac.authorization.k8s.io
  kind: Group
  name: system:authenticated

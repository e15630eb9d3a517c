{{/* Written by charts/generate.py. Edit charts/helpers.tpl instead. */}}

{{- define "muster.facts" -}}
{
  "defaults": {
    "image": "",
    "imagePullPolicy": "IfNotPresent",
    "imagePullSecrets": [],
    "replicas": 2,
    "resources": {
      "requests": {
        "cpu": "500m",
        "memory": "512Mi"
      }
    },
    "nodeSelector": {},
    "tolerations": [],
    "priorityClassName": "",
    "config": {},
    "files": {},
    "clearmlSecret": "clearml",
    "historySecret": "muster-history",
    "resetValues": false
  },
  "name": "muster",
  "binding": "muster-controller",
  "files": "muster-files",
  "configFile": "config.yaml",
  "container": "controller",
  "historyUrl": "MUSTER_HISTORY_URL",
  "ofPod": [
    "nodeSelector",
    "tolerations",
    "priorityClassName",
    "imagePullSecrets"
  ],
  "ofContainer": [
    "image",
    "imagePullPolicy",
    "resources"
  ],
  "lease": "muster",
  "heartbeat": "kube-public/muster-heartbeat",
  "leaseNamespace": "kube-system",
  "podIdentity": "^(muster-[a-z0-9]+-[a-z0-9]{5}_.+)$",
  "managedBy": "app.kubernetes.io/managed-by",
  "workloads": "workloads.kueue.x-k8s.io",
  "shared": [
    "jobsets.jobset.x-k8s.io",
    "trainjobs.trainer.kubeflow.org",
    "trainingruntimes.trainer.kubeflow.org",
    "clustertrainingruntimes.trainer.kubeflow.org"
  ],
  "incumbents": [
    {
      "title": "Kueue",
      "crds": [
        "resourceflavors.kueue.x-k8s.io",
        "clusterqueues.kueue.x-k8s.io",
        "localqueues.kueue.x-k8s.io",
        "cohorts.kueue.x-k8s.io",
        "workloadpriorityclasses.kueue.x-k8s.io",
        "admissionchecks.kueue.x-k8s.io",
        "provisioningrequestconfigs.kueue.x-k8s.io",
        "topologies.kueue.x-k8s.io",
        "workloads.kueue.x-k8s.io"
      ],
      "images": "^((.*/)?(kueue)([:@][^/]*)?)$",
      "webhooks": "^([mv](clusterqueue|resourceflavor|workload)\\.kb\\.io)$",
      "leases": "^(\\w+\\.kueue\\.x-k8s\\.io)$"
    },
    {
      "title": "Volcano",
      "crds": [
        "jobs.batch.volcano.sh",
        "queues.scheduling.volcano.sh",
        "commands.bus.volcano.sh",
        "podgroups.scheduling.volcano.sh",
        "hypernodes.topology.volcano.sh",
        "cronjobs.batch.volcano.sh",
        "jobflows.flow.volcano.sh",
        "jobtemplates.flow.volcano.sh"
      ],
      "images": "^((.*/)?(vc-(controller-manager|scheduler|agent-scheduler|webhook-manager))([:@][^/]*)?)$",
      "webhooks": "^(.+\\.volcano\\.sh)$",
      "leases": "^(vc-controller-manager|volcano)$"
    },
    {
      "title": "Kubeflow's training or MPI operator",
      "crds": [
        "pytorchjobs.kubeflow.org",
        "tfjobs.kubeflow.org",
        "xgboostjobs.kubeflow.org",
        "jaxjobs.kubeflow.org",
        "paddlejobs.kubeflow.org",
        "mpijobs.kubeflow.org"
      ],
      "images": "^((.*/)?(training-operator(-v1)?|mpi-operator)([:@][^/]*)?)$",
      "webhooks": "^(.+\\.training-operator\\.kubeflow\\.org)$",
      "leases": "^(\\w+\\.training-operator\\.kubeflow\\.org|mpi-operator)$"
    }
  ]
}
{{- end -}}

{{/* Puts .from into .into. Mappings are merged, and null removes what is there. */}}
{{- define "muster.merge" -}}
{{- $into := .into -}}
{{- range $key, $value := .from -}}
  {{- if kindIs "invalid" $value -}}
    {{- $_ := unset $into $key -}}
  {{- else if kindIs "map" $value -}}
    {{- if not (kindIs "map" (get $into $key)) -}}{{- $_ := set $into $key dict -}}{{- end -}}
    {{- include "muster.merge" (dict "into" (get $into $key) "from" $value) -}}
  {{- else -}}
    {{- $_ := set $into $key $value -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{/* The values that the installation has now, as JSON. With no cluster, `lookup` finds nothing. */}}
{{- define "muster.installed" -}}
{{- $facts := include "muster.facts" . | fromJson -}}
{{- $values := dict -}}
{{- with lookup "v1" "ConfigMap" .Release.Namespace $facts.name -}}
  {{- $_ := set $values "config" (dig "data" $facts.configFile "{}" . | fromYaml) -}}
{{- end -}}
{{- with lookup "v1" "ConfigMap" .Release.Namespace $facts.files -}}
  {{- $_ := set $values "files" (.data | default dict) -}}
{{- end -}}
{{- with lookup "apps/v1" "Deployment" .Release.Namespace $facts.name -}}
  {{- $_ := set $values "replicas" .spec.replicas -}}
  {{- $pod := .spec.template.spec -}}
  {{- range $name := $facts.ofPod -}}
    {{- if hasKey $pod $name -}}{{- $_ := set $values $name (get $pod $name) -}}{{- end -}}
  {{- end -}}
  {{- range $container := $pod.containers -}}
    {{- if eq $container.name $facts.container -}}
      {{- range $name := $facts.ofContainer -}}
        {{- $_ := set $values $name (get $container $name) -}}
      {{- end -}}
      {{- range $container.envFrom | default list | reverse -}}
        {{- with .secretRef -}}{{- $_ := set $values "clearmlSecret" .name -}}{{- end -}}
      {{- end -}}
      {{- range $container.env | default list -}}
        {{- if eq .name $facts.historyUrl -}}
          {{- with dig "valueFrom" "secretKeyRef" "name" "" . -}}
            {{- $_ := set $values "historySecret" . -}}
          {{- end -}}
        {{- end -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- toJson $values -}}
{{- end -}}

{{/* As JSON: the values that were given, over those that are installed, over the defaults. */}}
{{- define "muster.values" -}}
{{- $defaults := (include "muster.facts" . | fromJson).defaults -}}
{{- $values := deepCopy $defaults -}}
{{- if not .Values.resetValues -}}
  {{- range $name, $value := include "muster.installed" . | fromJson -}}
    {{- $_ := set $values $name $value -}}
  {{- end -}}
{{- end -}}
{{- include "muster.merge" (dict "into" $values "from" .Values) -}}
{{- range $name, $value := $defaults -}}
  {{- if not (hasKey $values $name) -}}{{- $_ := set $values $name $value -}}{{- end -}}
{{- end -}}
{{- toJson $values -}}
{{- end -}}

{{/*
Helm writes a `crds/` folder before any template can refuse, and Helm 4 even over CRDs that it once
installed for another chart. As hooks they come after that, and belong to no release that would
delete them. With no cluster they are plain, since GitOps tools delete a hook to make it anew,
and those that may be another controller's are left out.
*/}}
{{- define "muster.crds" -}}
{{- $workloads := (include "muster.facts" . | fromJson).workloads -}}
{{- $shared := (include "muster.facts" . | fromJson).shared -}}
{{- $crds := "apiextensions.k8s.io/v1" -}}
{{- $isConnected := lookup "v1" "Namespace" "" "kube-system" -}}
{{- if not (or .Values.skipCrds (lookup $crds "CustomResourceDefinition" "" $workloads)) -}}
  {{- range $path, $_ := .Files.Glob "definitions/*" -}}
    {{- $crd := $.Files.Get $path | fromYaml -}}
    {{- if $isConnected -}}
      {{- $order := eq $crd.metadata.name $workloads | ternary "1" "0" -}}
      {{- $hook := dict "helm.sh/hook" "pre-install" "helm.sh/hook-weight" $order -}}
      {{- $_ := set $crd.metadata "annotations" $hook -}}
    {{- end -}}
    {{- $mayExist := and (not $isConnected) (has $crd.metadata.name $shared) -}}
    {{- if not (or $mayExist (lookup $crds "CustomResourceDefinition" "" $crd.metadata.name)) -}}
      {{- print "\n---\n" (toYaml $crd) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{/* Not empty if this Lease has a holder, and has not run out. */}}
{{- define "muster.isHeld" -}}
{{- if and .spec.holderIdentity .spec.renewTime -}}
  {{- $renewed := toDate "2006-01-02T15:04:05Z07:00" .spec.renewTime | unixEpoch -}}
  {{- if lt (now | unixEpoch | int64) (add $renewed .spec.leaseDurationSeconds) -}}held{{- end -}}
{{- end -}}
{{- end -}}

{{/* Fails if another controller would act on the same objects. `muster install` has these rules. */}}
{{- define "muster.refuseOthers" -}}
{{- $facts := include "muster.facts" . | fromJson -}}
{{- $leases := (lookup "coordination.k8s.io/v1" "Lease" "" "").items -}}
{{- $deployments := (lookup "apps/v1" "Deployment" "" "").items -}}
{{- $hooks := list -}}
{{- range list "MutatingWebhookConfiguration" "ValidatingWebhookConfiguration" -}}
  {{- $hooks = concat $hooks ((lookup "admissionregistration.k8s.io/v1" . "" "").items | default list) -}}
{{- end -}}

{{- /* Muster's Workloads with no CRD of an incumbent's group mean that the group is left alone. */ -}}
{{- $prepared := false -}}
{{- $found := list -}}
{{- range $incumbent := $facts.incumbents -}}
  {{- $signs := list -}}
  {{- $served := false -}}
  {{- range $name := $incumbent.crds -}}
    {{- with (lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" $name).metadata -}}
      {{- if eq (dig "labels" $facts.managedBy "" .) $facts.name -}}
        {{- $served = true -}}
        {{- $prepared = or $prepared (eq $name $facts.workloads) -}}
      {{- else -}}
        {{- $signs = append $signs (print "the CRD " $name) -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
  {{- $known := false -}}
  {{- range $each := $deployments -}}
    {{- range .spec.template.spec.containers -}}
      {{- if regexMatch $incumbent.images (.image | default "") -}}
        {{- $known = true -}}
        {{- if $each.spec.replicas -}}
          {{- $signs = append $signs (print "Deployment " $each.metadata.namespace "/" $each.metadata.name) -}}
        {{- end -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
  {{- range $each := $hooks -}}
    {{- range .webhooks -}}
      {{- if regexMatch $incumbent.webhooks .name -}}
        {{- $signs = append $signs (print $each.kind " " $each.metadata.name) -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
  {{- range $leases -}}
    {{- if and (not $known) (regexMatch $incumbent.leases .metadata.name) (include "muster.isHeld" .) -}}
      {{- $signs = append $signs (print "Lease " .metadata.namespace "/" .metadata.name) -}}
    {{- end -}}
  {{- end -}}
  {{- if and $signs (or $served (not $prepared)) -}}
    {{- $found = append $found (printf "%s (%s)" $incumbent.title (uniq $signs | join ", ")) -}}
  {{- end -}}
{{- end -}}
{{- if $found -}}
  {{- fail (printf "muster would fight %s. Run `muster install --crds-only` with --take-over or --leave first" (join " and " $found)) -}}
{{- end -}}

{{- $binding := lookup "rbac.authorization.k8s.io/v1" "ClusterRoleBinding" "" $facts.binding -}}
{{- range $binding.subjects -}}
  {{- if and (eq .name $facts.name) .namespace (ne (.namespace | default "") $.Release.Namespace) -}}
    {{- fail (printf "muster is installed in namespace %s, and a cluster can have only one" .namespace) -}}
  {{- end -}}
{{- end -}}
{{- $config := (include "muster.values" . | fromJson).config -}}
{{- $home := dig "leaderElection" "resourceNamespace" $facts.leaseNamespace $config -}}
{{- /* A tenant can make a Lease of any name in its own namespace, but not the heartbeat. */ -}}
{{- $working := "" -}}
{{- range $leases -}}
  {{- if eq (print .metadata.namespace "/" .metadata.name) $facts.heartbeat -}}
    {{- $working = dig "spec" "holderIdentity" "" . -}}
  {{- end -}}
{{- end -}}
{{- range $leases -}}
  {{- $isBelievable := or (eq .metadata.namespace $facts.leaseNamespace) (eq (dig "spec" "holderIdentity" "" .) $working) -}}
  {{- $isElection := and $isBelievable (eq .metadata.name $facts.lease) -}}
  {{- $isHeartbeat := eq (print .metadata.namespace "/" .metadata.name) $facts.heartbeat -}}
  {{- if and (or $isElection $isHeartbeat) (include "muster.isHeld" .) -}}
    {{- $isOutside := not (regexMatch $facts.podIdentity .spec.holderIdentity) -}}
    {{- if or (and $isElection (ne .metadata.namespace $home)) (and $isOutside (not $binding)) -}}
      {{- $host := splitList "_" .spec.holderIdentity | first -}}
      {{- fail (printf "a controller on %s holds the Lease %s/%s, and would run beside these pods; stop it first" $host .metadata.namespace .metadata.name) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- end -}}

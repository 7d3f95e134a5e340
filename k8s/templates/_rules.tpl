{{/*
What each service may do in Kubernetes: under `cluster` everywhere, under `home` in our own
namespace, and under `workers` in Resque's. The planner, chatops, Flower and Redis may do nothing.
*/}}

{{/* Not empty if `extraArgs` turns one of the listed flags on. */}}
{{- define "nodeherd.isOn" -}}
{{- $given := first . }}
{{- range rest . }}
{{- if and (hasKey $given .) (not (has (get $given . | toString | lower) (list "false" "f" "0" "0s"))) }}on{{ end }}
{{- end }}
{{- end -}}

{{- define "nodeherd.readsBuffers" -}}
{{- include "nodeherd.isOn" (list .Values.extraArgs "capacity-buffer-controller-enabled" "capacity-buffer-pod-injection-enabled") }}
{{- end -}}

{{- define "nodeherd.rules.watcher" -}}
{{- $v := .Values }}
cluster:
  - apiGroups: [""]
    resources: [namespaces, nodes, persistentvolumeclaims, persistentvolumes, pods, replicationcontrollers]
    verbs: [list, watch]
  - {apiGroups: [apps], resources: [daemonsets, replicasets, statefulsets], verbs: [list, watch]}
  - {apiGroups: [batch], resources: [jobs], verbs: [list, watch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers, csinodes, csistoragecapacities, storageclasses, volumeattachments]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceclaims, resourceclaimtemplates, resourceslices]
    verbs: [list, watch]
  {{- if $v.cycling.enabled }}
  - {apiGroups: [atlassian.com], resources: [cyclenoderequests, nodegroups], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [controllerrevisions], verbs: [list, watch]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [cyclops-lock], verbs: [list, watch]}
  {{- end }}
  {{- if or (include "nodeherd.readsBuffers" .) (include "nodeherd.isOn" (list $v.extraArgs "surge-lone-replicas")) }}
  - {apiGroups: [apps], resources: [deployments], verbs: [list, watch]}
  {{- end }}
  {{- if include "nodeherd.readsBuffers" . }}
  - {apiGroups: [""], resources: [podtemplates], verbs: [list, watch]}
  - {apiGroups: [autoscaling.x-k8s.io], resources: [capacitybuffers], verbs: [list, watch]}
  {{- end }}
  {{- $scales := and $v.scaling.enabled (not $v.dryRun) }}
  {{- if $scales }}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [cluster-autoscaler], verbs: [list]}
  {{- end }}
home:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [cluster-autoscaler-priority-expander, nodeherd-pauses, nodeherd-shields, nodeherd-templates]
    verbs: [list, watch]
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [nodeherd-watcher], verbs: [get, patch]}
  {{- if $scales }}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [cluster-autoscaler], verbs: [get, patch]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [nodeherd-pauses], verbs: [get]}
  {{- end }}
{{- end -}}

{{- define "nodeherd.rules.actuator" -}}
{{- $v := .Values }}
{{- $status := get $v.extraArgs "status-config-map-name" | default "cluster-autoscaler-status" }}
home:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [nodeherd-pauses], verbs: [get]}
{{- if not $v.dryRun }}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [nodeherd-shields], verbs: [get]}
  - {apiGroups: [""], resources: [configmaps], verbs: [create]}
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [nodeherd-pauses, nodeherd-shields, nodeherd-templates]
    verbs: [patch]
  {{- if $v.scaling.enabled }}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [{{ quote $status }}], verbs: [get, patch]}
  {{- end }}
cluster:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, patch, delete]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list]}
  - {apiGroups: [""], resources: [pods/eviction, events], verbs: [create]}
  {{- if $v.scaling.enabled }}
  # To nominate a pod to the node that was bought for it.
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  {{- end }}
  {{- /* Also when it is false, since the costs must then be taken off. */}}
  {{- $costs := not (kindIs "invalid" (index $v.extraArgs "set-pod-deletion-cost")) }}
  {{- if or (and $v.scaling.enabled $costs) (and $v.cycling.enabled $v.cycling.removePodLabels) }}
  - {apiGroups: [""], resources: [pods], verbs: [patch]}
  {{- end }}
  {{- if include "nodeherd.isOn" (list $v.extraArgs "surge-lone-replicas") }}
  - {apiGroups: [apps], resources: [deployments], verbs: [get, patch]}
  {{- end }}
  {{- if include "nodeherd.isOn" (list $v.extraArgs "repair-after") }}
  - {apiGroups: [""], resources: [pods], verbs: [delete]}
  {{- end }}
  {{- if include "nodeherd.readsBuffers" . }}
  - {apiGroups: [autoscaling.x-k8s.io], resources: [capacitybuffers/status], verbs: [get, patch]}
  {{- end }}
  {{- if $v.cycling.enabled }}
  - {apiGroups: [atlassian.com], resources: [cyclenoderequests], verbs: [get, create, patch, delete]}
  - {apiGroups: [atlassian.com], resources: [cyclenodestatuses], verbs: [list, create, patch, delete]}
  {{- if hasKey $v.extraArgs "unhealthy-pod-termination-after" }}
  - {apiGroups: [""], resources: [pods], verbs: [delete]}
  {{- end }}
  {{- end }}
{{- end }}
{{- end -}}

{{- define "nodeherd.rules.janitor" -}}
{{- $pods := `{apiGroups: [""], resources: [pods], verbs: [list]}` }}
cluster:
  - {apiGroups: [""], resources: [nodes], verbs: [get]}
  {{- if not .Values.janitor.podNamespace }}
  - {{ $pods }}
  {{- else }}
workers:
  - {{ $pods }}
  {{- end }}
home:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [nodeherd-pauses], verbs: [get]}
{{- end -}}

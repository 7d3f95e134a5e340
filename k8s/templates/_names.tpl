{{/* Templates that are about one service take (dict "root" $ "service" NAME). */}}

{{- define "nodeherd.prefix" -}}
{{- $name := .Release.Name -}}
{{- contains "nodeherd" $name | ternary $name (print $name "-nodeherd") | trunc 53 | trimSuffix "-" -}}
{{- end -}}

{{- define "nodeherd.name" -}}
{{ include "nodeherd.prefix" .root }}-{{ .service }}
{{- end -}}

{{/* A drain knows nodeherd's own pods by this name, and evicts them last. */}}
{{- define "nodeherd.releaseLabels" -}}
app.kubernetes.io/name: nodeherd
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "nodeherd.labels" -}}
{{ include "nodeherd.releaseLabels" .root }}
app.kubernetes.io/component: {{ .service }}
{{- end -}}

{{- define "nodeherd.metadata" -}}
name: {{ include "nodeherd.name" . }}
namespace: {{ .root.Release.Namespace | quote }}
labels: {{- include "nodeherd.labels" . | nindent 2 }}
{{- end -}}

{{/* Selects the pods in which a service runs. */}}
{{- define "nodeherd.podsOf" -}}
{{ include "nodeherd.labels" (dict "root" .root "service" (.root.Values.singlePod | ternary "all" .service)) }}
{{- end -}}

{{/* The services that are switched on, separated by spaces. */}}
{{- define "nodeherd.services" -}}
{{- if .Values.watcher.enabled }} watcher{{ end -}}
{{- if or .Values.scaling.enabled .Values.cycling.enabled }} planner actuator{{ end -}}
{{- range list "janitor" "chatops" "flower" }}{{ if (get $.Values .).enabled }} {{ . }}{{ end }}{{ end -}}
{{- end -}}

{{/* What `nodeherd run` is given, once for each Deployment. */}}
{{- define "nodeherd.deployments" -}}
{{ .Values.singlePod | ternary "all" (include "nodeherd.services" . | trim) }}
{{- end -}}

{{/* The services inside one Deployment. */}}
{{- define "nodeherd.parts" -}}
{{ eq .service "all" | ternary (include "nodeherd.services" .root | trim) .service }}
{{- end -}}

{{- define "nodeherd.account" -}}
{{ dig .service "serviceAccount" "name" "" .root.Values.AsMap | default (include "nodeherd.name" .) }}
{{- end -}}

{{- define "nodeherd.secretName" -}}
{{ (get .root.Values .service).existingSecret | default (include "nodeherd.name" .) }}
{{- end -}}

{{- define "nodeherd.priorityClass" -}}
{{ .Values.priorityClass.name | default (.Values.priorityClass.create | ternary (include "nodeherd.prefix" .) "") }}
{{- end -}}

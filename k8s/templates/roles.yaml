{{- $namespaces := dict "cluster" "" "home" .Release.Namespace "workers" .Values.janitor.podNamespace }}
{{- $services := include "nodeherd.services" . | splitList " " }}
{{- range $service := list "watcher" "actuator" "janitor" }}
{{- if and $.Values.rbac.create (has $service $services) }}
{{- $this := dict "root" $ "service" $service }}
{{- $holder := dict "root" $ "service" ($.Values.singlePod | ternary "all" $service) }}
{{- range $scope, $rules := include (print "nodeherd.rules." $service) $ | fromYaml }}
{{- $kind := eq $scope "cluster" | ternary "ClusterRole" "Role" }}
{{- $name := print (include "nodeherd.name" $this) (eq $scope "workers" | ternary "-workers" "") }}
{{- $metadata := dict "name" $name "labels" (include "nodeherd.labels" $this | fromYaml) }}
{{- with get $namespaces $scope }}{{ $_ := set $metadata "namespace" . }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules: {{- toYaml $rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}}
subjects:
  - kind: ServiceAccount
    name: {{ include "nodeherd.account" $holder }}
    namespace: {{ quote $.Release.Namespace }}
{{- end }}
{{- end }}
{{- end }}

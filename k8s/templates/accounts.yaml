{{- $holders := include "nodeherd.deployments" . | splitList " " }}
{{- if and .Values.redis.bundled (not .Values.singlePod) }}{{ $holders = append $holders "redis" }}{{ end }}
{{- range $holders }}
{{- $this := dict "root" $ "service" . }}
{{- $account := dig . "serviceAccount" dict $.Values.AsMap }}
{{- if dig "create" true $account }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "nodeherd.account" $this }}
  namespace: {{ quote $.Release.Namespace }}
  labels: {{- include "nodeherd.labels" $this | nindent 4 }}
  {{- with $account.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
# The pods that need a token ask for it.
automountServiceAccountToken: false
{{- end }}
{{- end }}

{{- with .Values.expanderPriorities }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: cluster-autoscaler-priority-expander
  namespace: {{ quote $.Release.Namespace }}
  labels: {{- include "nodeherd.releaseLabels" $ | nindent 4 }}
data:
  priorities: |-
    {{- if kindIs "string" . }}
    {{- nindent 4 . }}
    {{- else }}
    {{- /* Unquoted, since Cluster Autoscaler takes only numbers as keys. */}}
    {{- range $priority, $patterns := . }}
    {{ $priority }}: {{ toJson $patterns }}
    {{- end }}
    {{- end }}
{{- end }}

{{- range include "nodeherd.services" . | print "redis" | splitList " " }}
{{- $this := dict "root" $ "service" . }}
{{- with include "nodeherd.secrets" $this | fromJson }}
---
apiVersion: v1
kind: Secret
metadata: {{- include "nodeherd.metadata" $this | nindent 2 }}
data:
  {{- range $key, $value := . }}
  {{ $key }}: {{ b64enc $value | quote }}
  {{- end }}
{{- end }}
{{- end }}

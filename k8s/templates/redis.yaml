{{- if .Values.redis.bundled }}
{{- $this := dict "root" . "service" "redis" }}
apiVersion: v1
kind: Service
metadata: {{- include "nodeherd.metadata" $this | nindent 2 }}
  # With these, `nodeherd status` and its like need only a kubeconfig.
  annotations:
    nodeherd/cluster-name: {{ quote .Values.clusterName }}
    nodeherd/password-secret: {{ include "nodeherd.secretName" $this }}/password
spec:
  selector: {{- include "nodeherd.podsOf" $this | nindent 4 }}
  ports:
    - {name: redis, port: 6379, targetPort: 6379}
{{- if not .Values.singlePod }}
---
{{ include "nodeherd.deployment" $this }}
      containers: {{- include "nodeherd.redisContainer" . | nindent 8 }}
{{- end }}
{{- end }}

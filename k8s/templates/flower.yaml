{{- if .Values.flower.enabled }}
{{- $this := dict "root" . "service" "flower" }}
apiVersion: v1
kind: Service
metadata: {{- include "nodeherd.metadata" $this | nindent 2 }}
spec:
  selector: {{- include "nodeherd.podsOf" $this | nindent 4 }}
  ports:
    - {name: flower, port: 5555, targetPort: 5555}
{{- end }}

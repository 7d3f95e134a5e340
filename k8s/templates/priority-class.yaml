{{- if .Values.priorityClass.create }}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ include "nodeherd.priorityClass" . }}
  labels: {{- include "nodeherd.releaseLabels" . | nindent 4 }}
value: {{ int .Values.priorityClass.value }}
preemptionPolicy: PreemptLowerPriority
description: In a full cluster, nobody would buy a node for nodeherd itself.
{{- end }}

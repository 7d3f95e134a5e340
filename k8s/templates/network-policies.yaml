{{- if .Values.networkPolicy.enabled }}
{{- $redis := dict "root" . "service" "redis" }}
{{- $flower := dict "root" . "service" "flower" }}
{{- if .Values.redis.bundled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "nodeherd.metadata" $redis | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "nodeherd.podsOf" $redis | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 6379}]
      from:
        - podSelector:
            matchLabels: {{- include "nodeherd.releaseLabels" . | nindent 14 }}
        {{- with .Values.networkPolicy.redisFrom }}{{ toYaml . | nindent 8 }}{{ end }}
    {{- if .Values.singlePod }}
    - ports: [{port: 8085}]
    {{- end }}
{{- end }}

{{- if .Values.flower.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "nodeherd.metadata" $flower | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "nodeherd.podsOf" $flower | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 8085}]
    {{- with .Values.networkPolicy.flowerFrom }}
    - ports: [{port: 5555}]
      from: {{- toYaml . | nindent 8 }}
    {{- end }}
{{- end }}

{{- if and .Values.redis.bundled (not .Values.singlePod) }}
---
# These need only Redis, so they are kept from their machine's cloud credentials too.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "nodeherd.metadata" (dict "root" . "service" "egress") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "nodeherd.releaseLabels" . | nindent 6 }}
    matchExpressions:
      - {key: app.kubernetes.io/component, operator: In, values: [planner, flower, redis]}
  policyTypes: [Egress]
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    - ports: [{port: 6379}]
      to:
        - podSelector:
            matchLabels: {{- include "nodeherd.labels" $redis | nindent 14 }}
{{- end }}
{{- end }}

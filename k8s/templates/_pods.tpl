{{/* A Deployment, down to the part of its pod's spec that all of ours share. */}}
{{- define "nodeherd.deployment" -}}
{{- $v := .root.Values }}
{{- $parts := include "nodeherd.parts" . | splitList " " -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "nodeherd.metadata" . | nindent 2 }}
spec:
  replicas: {{ dig .service "replicas" 1 $v.AsMap }}
  strategy:
    {{- if has .service (list "redis" "all") }}
    # Two Redis servers behind one Service would each get only some of the writes.
    type: Recreate
    {{- else }}
    # An upgrade needs no spare room, and so preempts nobody.
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
    {{- end }}
  selector:
    matchLabels: {{- include "nodeherd.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "nodeherd.labels" . | fromYaml) $v.podLabels | toYaml | nindent 8 }}
      {{- /* With the first, neither a volume nor being in kube-system keeps a node. */}}
      {{- $annotations := dict
        "cluster-autoscaler.kubernetes.io/safe-to-evict" "true"
        "checksum/secrets" (include "nodeherd.secretsChecksum" (dict "root" .root "parts" $parts))
      }}
      annotations: {{- mergeOverwrite $annotations $v.podAnnotations | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ include "nodeherd.account" . }}
      automountServiceAccountToken: {{ has .service (list "watcher" "actuator" "janitor" "all") }}
      # A Service named nodeherd-redis would otherwise set NODEHERD_REDIS_PORT and the like.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      {{- with $v.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- include "nodeherd.placement" . | nindent 6 }}
{{- end -}}

{{- define "nodeherd.placement" -}}
{{- $v := .root.Values -}}
{{- $linux := dict "kubernetes.io/os" "linux" -}}
{{- /* Any change to its pod empties Redis, so one that runs without this selector stays so. */ -}}
{{- if eq .service "redis" -}}
{{- with lookup "apps/v1" "Deployment" .root.Release.Namespace (include "nodeherd.name" .) -}}
{{- $linux = pick (.spec.template.spec.nodeSelector | default dict) "kubernetes.io/os" -}}
{{- end -}}
{{- end -}}
nodeSelector: {{- merge (dict) ($v.nodeSelector | default dict) $linux | toYaml | nindent 2 }}
{{- with include "nodeherd.priorityClass" .root }}
priorityClassName: {{ . }}
{{- end }}
tolerations:
  # In place of the five minutes that a pod would wait on a lost node.
  {{- range list "not-ready" "unreachable" }}
  - {key: node.kubernetes.io/{{ . }}, operator: Exists, effect: NoExecute, tolerationSeconds: 20}
  {{- end }}
  # Only nodeherd removes this startup taint, and it may have nowhere else to run.
  - {key: startup-taint.cluster-autoscaler.kubernetes.io/nodeherd, operator: Exists, effect: NoSchedule}
  {{- with $v.tolerations }}{{ toYaml . | nindent 2 }}{{ end }}
{{- if gt (dig .service "replicas" 1 $v.AsMap | int) 1 }}
topologySpreadConstraints:
  {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
  - topologyKey: {{ . }}
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels: {{- include "nodeherd.labels" $ | nindent 8 }}
  {{- end }}
{{- end }}
{{- if eq $v.avoidSpot "required" }}
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - {{- include "nodeherd.notSpot" . | nindent 10 }}
{{- else if eq $v.avoidSpot "preferred" }}
affinity:
  nodeAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 100
        preference: {{- include "nodeherd.notSpot" . | nindent 10 }}
{{- end }}
{{- end -}}

{{- define "nodeherd.notSpot" -}}
matchExpressions:
  - {key: eks.amazonaws.com/capacityType, operator: NotIn, values: [SPOT]}
  - {key: karpenter.sh/capacity-type, operator: NotIn, values: [spot]}
  - {key: node.kubernetes.io/lifecycle, operator: NotIn, values: [spot]}
  - {key: cloud.google.com/gke-spot, operator: NotIn, values: ["true"]}
  - {key: cloud.google.com/gke-preemptible, operator: NotIn, values: ["true"]}
{{- end -}}

{{- define "nodeherd.confinement" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end -}}

{{/* It keeps nothing on disk, so no volume ties it to a node or a zone. */}}
{{- define "nodeherd.redisContainer" -}}
- name: redis
  {{- $image := .Values.redis.image | default dict }}
  {{- if kindIs "string" $image }}
  image: {{ quote $image }}
  {{- else }}
  image: {{ printf "%s:%s" ($image.repository | default "redis") ($image.tag | default "8.2-alpine") | quote }}
  {{- with $image.pullPolicy }}
  imagePullPolicy: {{ . }}
  {{- end }}
  {{- end }}
  command: [redis-server]
  args:
    - --requirepass
    - $(BUNDLED_REDIS_PASSWORD)
    - --save
    - ""
    - --maxmemory
    - {{ quote .Values.redis.maxMemory }}
    # A ledger that had silently lost a key would be worse than a write that fails.
    - --maxmemory-policy
    - noeviction
  env: {{- include "nodeherd.fromSecret" (list . "redis" "password" "BUNDLED_REDIS_PASSWORD") | nindent 4 }}
  ports:
    - {name: redis, containerPort: 6379}
  readinessProbe: {tcpSocket: {port: redis}, periodSeconds: 2}
  livenessProbe: {tcpSocket: {port: redis}, periodSeconds: 10, failureThreshold: 6}
  resources: {{- toYaml .Values.redis.resources | nindent 4 }}
  {{- include "nodeherd.confinement" . | nindent 2 }}
{{- end -}}

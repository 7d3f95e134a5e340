{{- range $service := include "nodeherd.deployments" . | splitList " " }}
{{- $this := dict "root" $ "service" $service }}
{{- $own := get $.Values $service | default dict }}
---
{{ include "nodeherd.deployment" $this }}
      containers:
        - name: {{ $service }}
          image: {{ printf "%s:%s" $.Values.image.repository ($.Values.image.tag | default $.Chart.AppVersion) | quote }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          command: [nodeherd]
          args:
            - run
            - {{ $service }}
            {{- include "nodeherd.flags" $ | trim | nindent 12 }}
          env: {{- include "nodeherd.env" $this | trim | nindent 12 }}
          {{- with $own.envFrom }}
          envFrom: {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: metrics, containerPort: 8085}
            {{- if include "nodeherd.parts" $this | splitList " " | has "flower" }}
            - {name: flower, containerPort: 5555}
            {{- end }}
          startupProbe:
            httpGet: {path: /health-check, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 90
          readinessProbe:
            httpGet: {path: /ready, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /health-check, port: metrics}
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6
          resources: {{- toYaml $own.resources | nindent 12 }}
          {{- include "nodeherd.confinement" . | nindent 10 }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            {{- if $.Values.redis.tlsSecret }}
            - {name: redis-tls, mountPath: /etc/nodeherd/redis, readOnly: true}
            {{- end }}
            {{- with $own.volumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
        {{- if and $.Values.singlePod $.Values.redis.bundled }}
        {{- include "nodeherd.redisContainer" $ | nindent 8 }}
        {{- end }}
      volumes:
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 16Mi}
        {{- with $.Values.redis.tlsSecret }}
        - name: redis-tls
          secret: {secretName: {{ quote . }}}
        {{- end }}
        {{- with $own.volumes }}{{ toYaml . | nindent 8 }}{{ end }}
{{- if gt ($own.replicas | int) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "nodeherd.metadata" $this | nindent 2 }}
spec:
  maxUnavailable: 1
  # While Redis is away no replica is ready, and that must not hold up a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "nodeherd.labels" $this | nindent 6 }}
{{- end }}
{{- end }}

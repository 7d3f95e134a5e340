{{/*
The content of the chart's Secret for a service, as JSON. Empty if an existing Secret serves.
*/}}
{{- define "nodeherd.secrets" -}}
{{- $own := get .root.Values .service -}}
{{- $data := dict -}}
{{- if get $own "existingSecret" -}}
{{- else if and (eq .service "redis") $own.bundled -}}
  {{- $data = dict "password" ($own.password | default (include "nodeherd.madeUp" (merge (dict "key" "password" "prefix" "") .))) -}}
{{- else if eq .service "redis" -}}
  {{- $data = dict "url" $own.url -}}
{{- else if eq .service "flower" -}}
  {{- $data = dict "login" ($own.login | default (include "nodeherd.madeUp" (merge (dict "key" "login" "prefix" "nodeherd:") .))) -}}
{{- else if eq .service "janitor" -}}
  {{- $data = dict "resque-url" (join " " $own.resqueUrls) -}}
{{- else if eq .service "chatops" -}}
  {{- $data = dict "bot-token" $own.botToken "app-token" $own.appToken -}}
{{- end -}}
{{- toJson $data -}}
{{- end -}}

{{/*
What the cluster's Secret holds already, or else a new password. It is remembered for this
rendering, so that the Secret and the pods' checksums agree.
*/}}
{{- define "nodeherd.madeUp" -}}
{{- $own := get .root.Values .service -}}
{{- if not $own.madeUp -}}
  {{- $installed := lookup "v1" "Secret" .root.Release.Namespace (include "nodeherd.name" .) -}}
  {{- $kept := dig "data" .key "" $installed | b64dec -}}
  {{- $_ := set $own "madeUp" ($kept | default (print .prefix (randAlphaNum 32))) -}}
{{- end -}}
{{- $own.madeUp -}}
{{- end -}}

{{/* Restarts a pod when a Secret that it reads changes. Takes `root` and `parts`. */}}
{{- define "nodeherd.secretsChecksum" -}}
{{- $contents := list -}}
{{- range prepend .parts "redis" | uniq -}}
  {{- $contents = append $contents (include "nodeherd.secrets" (dict "root" $.root "service" .)) -}}
{{- end -}}
{{- toJson $contents | sha256sum -}}
{{- end -}}

{{/* One variable from a Secret. Takes (list $ SERVICE KEY VARIABLE). */}}
{{- define "nodeherd.fromSecret" -}}
- name: {{ index . 3 }}
  valueFrom:
    secretKeyRef:
      name: {{ include "nodeherd.secretName" (dict "root" (index . 0) "service" (index . 1)) }}
      key: {{ index . 2 }}
{{- end -}}

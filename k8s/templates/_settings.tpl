{{/* `extraArgs` as flags. As in Cluster Autoscaler's chart, `name_2` repeats `name`. */}}
{{- define "nodeherd.flags" -}}
{{- range $key, $given := .Values.extraArgs }}
{{- $flag := regexFind "^[^_]*" $key | print "--" }}
{{- range kindIs "slice" $given | ternary $given (list $given) }}
{{- if kindIs "invalid" . }}
- {{ quote $flag }}
{{- else }}
{{- /* Printed plainly, a million would be 1e+06. */}}
- {{ kindIs "string" . | ternary . (toJson .) | print $flag "=" | quote }}
{{- end }}
{{- end }}
{{- end }}
{{- end -}}

{{/* A Deployment's variables. Each gets only the secrets of the services inside it. */}}
{{- define "nodeherd.env" -}}
{{- $root := .root }}
{{- $v := $root.Values }}
{{- $parts := include "nodeherd.parts" . | splitList " " }}
{{- $anywhere := $v.ipv6 | ternary "[::]" "0.0.0.0" }}
{{- $plain := dict
  "NODEHERD_ADDRESS" (print $anywhere ":8085")
  "NODEHERD_CLUSTER_NAME" $v.clusterName
  "NODEHERD_NAMESPACE" $root.Release.Namespace
  "NODEHERD_DRY_RUN" (toString $v.dryRun)
  "NODEHERD_SCALING" (toString $v.scaling.enabled)
  "NODEHERD_CYCLING" (toString $v.cycling.enabled)
}}
{{- if $v.redis.bundled }}
{{ include "nodeherd.fromSecret" (list $root "redis" "password" "BUNDLED_REDIS_PASSWORD") }}
{{- $host := $v.singlePod | ternary "127.0.0.1" (include "nodeherd.name" (dict "root" $root "service" "redis")) }}
{{- $_ := set $plain "NODEHERD_REDIS_URL" (printf "redis://:$(BUNDLED_REDIS_PASSWORD)@%s:6379/0" $host) }}
{{- else }}
{{ include "nodeherd.fromSecret" (list $root "redis" "url" "NODEHERD_REDIS_URL") }}
{{- end }}

{{- if and (or $v.scaling.enabled $v.cycling.enabled) (or (has "watcher" $parts) (has "actuator" $parts)) }}
{{- $_ := merge $plain (dict
  "NODEHERD_CLOUD_PROVIDER" $v.cloudProvider
  "NODEHERD_NODE_GROUP_AUTO_DISCOVERY" (join " " $v.autoDiscovery)
  "NODEHERD_NODES" (join " " $v.nodeGroups)
  "NODEHERD_GCE_PROJECT" $v.gceProject
  "NODEHERD_GCE_ZONE" $v.gceZone
  "AWS_REGION" $v.awsRegion
) }}
{{- end }}

{{- if has "janitor" $parts }}
{{ include "nodeherd.fromSecret" (list $root "janitor" "resque-url" "NODEHERD_RESQUE_URL") }}
{{- $_ := set $plain "NODEHERD_POD_NAMESPACE" $v.janitor.podNamespace }}
{{- $_ := set $plain "NODEHERD_POD_SELECTOR" $v.janitor.podSelector }}
{{- end }}

{{- if has "chatops" $parts }}
{{ include "nodeherd.fromSecret" (list $root "chatops" "bot-token" "NODEHERD_SLACK_BOT_TOKEN") }}
{{ include "nodeherd.fromSecret" (list $root "chatops" "app-token" "NODEHERD_SLACK_APP_TOKEN") }}
{{- $_ := set $plain "NODEHERD_SLACK_CHANNEL" $v.chatops.channel }}
{{- $_ := set $plain "NODEHERD_SLACK_ALLOWED_USER" (join " " $v.chatops.allowedUsers) }}
{{- end }}

{{- if has "flower" $parts }}
{{ include "nodeherd.fromSecret" (list $root "flower" "login" "NODEHERD_FLOWER_LOGIN") }}
{{- $_ := set $plain "NODEHERD_FLOWER_ADDRESS" (print $anywhere ":5555") }}
{{- end }}

{{- range $name, $value := mergeOverwrite $plain (dig .service "env" dict $v.AsMap) }}
{{- if $value }}
- {name: {{ quote $name }}, value: {{ quote $value }}}
{{- end }}
{{- end }}
{{- end -}}

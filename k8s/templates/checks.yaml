{{- /* Faults that lie between values. values.schema.json checks each one alone. */ -}}
{{- $v := .Values -}}
{{- $managesNodes := or $v.scaling.enabled $v.cycling.enabled -}}
{{- $problems := list -}}

{{- $flags := dict -}}
{{- range $key, $_ := $v.extraArgs }}{{ $_ := set $flags (regexFind "^[^_]*" $key) true }}{{ end -}}

{{- /* Roles, probes, Secrets and annotations follow from these values, so a flag must not overrule them. */ -}}
{{- $valueFor := dict
  "addr" "nothing: the probes need port 8085"
  "address" "nothing: the probes need port 8085"
  "cluster-name" "clusterName"
  "cycling" "cycling.enabled"
  "dry" "dryRun"
  "dry-run" "dryRun"
  "flower-address" "nothing: the Service needs port 5555"
  "flower-login" "flower.login"
  "namespace" "helm's own --namespace"
  "pod-namespace" "janitor.podNamespace"
  "redis-url" "redis.url"
  "resque-url" "janitor.resqueUrls"
  "scaling" "scaling.enabled"
  "slack-app-token" "chatops.appToken"
  "slack-bot-token" "chatops.botToken"
-}}
{{- range $flag, $value := $valueFor -}}
  {{- if hasKey $flags $flag -}}
    {{- $problems = append $problems (printf "extraArgs.%s: in its place, set %s" $flag $value) -}}
  {{- end -}}
{{- end -}}

{{- $namesGroups := or $v.autoDiscovery $v.nodeGroups (hasKey $flags "nodes") (hasKey $flags "node-group-auto-discovery") -}}
{{- $outsideRedis := not $v.redis.bundled -}}
{{- $faults := dict
  "scaling, cycling and janitor are all off: enable one"
    (not (or $managesNodes $v.janitor.enabled))
  "autoDiscovery or nodeGroups: say which groups to manage"
    (and $managesNodes (not $namesGroups))
  "watcher.enabled: scaling, cycling and singlePod need the watcher"
    (and (or $managesNodes $v.singlePod) (not $v.watcher.enabled))
  "redis.url: it is used only with redis.bundled=false"
    (and $v.redis.bundled $v.redis.url)
  "redis.url or redis.existingSecret: say where the outside Redis is"
    (and $outsideRedis (not (or $v.redis.url $v.redis.existingSecret)))
  "janitor.resqueUrls or janitor.existingSecret: say where Resque's Redis is"
    (and $v.janitor.enabled (not (or $v.janitor.resqueUrls $v.janitor.existingSecret)))
  "chatops.botToken and chatops.appToken, or chatops.existingSecret: give Slack's tokens"
    (and $v.chatops.enabled (not (or (and $v.chatops.botToken $v.chatops.appToken) $v.chatops.existingSecret)))
-}}
{{- range $message, $found := $faults -}}
  {{- if $found }}{{ $problems = append $problems $message }}{{ end -}}
{{- end -}}

{{- range include "nodeherd.deployments" . | splitList " " -}}
  {{- $account := dig . "serviceAccount" dict $v.AsMap -}}
  {{- if and (not (dig "create" true $account)) (not $account.name) -}}
    {{- $problems = append $problems (printf "%s.serviceAccount.name: name the existing one" .) -}}
  {{- end -}}
{{- end -}}

{{- if $problems }}{{ fail (print "\n" (join "\n" $problems)) }}{{ end -}}

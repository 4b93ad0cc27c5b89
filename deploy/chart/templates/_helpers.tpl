{{- define "walfeed.selector" -}}
app.kubernetes.io/name: walfeed
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "walfeed.labels" -}}
{{ include "walfeed.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "walfeed.serviceAccount" -}}
{{ .Values.serviceAccount.name | default (ternary .Release.Name "default" .Values.serviceAccount.create) | quote }}
{{- end }}

{{/* Every pipeline by name, as JSON: laid over the defaults, checked, and with what follows from its values. */}}
{{- define "walfeed.pipelines" -}}
{{- $_ := required "image is required: build docker/Dockerfile, push it, and give its name and tag" .Values.image }}
{{- if not .Values.pipelines }}{{ fail "pipelines is empty: add one, as the chart's values.yaml shows" }}{{ end }}
{{- $all := dict }}
{{- range $name, $own := .Values.pipelines }}
  {{- $p := mergeOverwrite (deepCopy $.Values.defaults) (deepCopy $own) }}
  {{- $_ := set $p "name" $name }}
  {{- $_ := set $p "fullname" (printf "%s-%s" $.Release.Name (replace "_" "-" $name)) }}
  {{- $_ := set $p "fenced" (ne (toString $p.config.delivery) "at-least-once") }}
  {{- $_ := set $p "port" (splitList ":" $p.config.http | last | int) }}
  {{- $_ := set $p "selector" (include "walfeed.selector" $ | fromYaml | merge (dict "app.kubernetes.io/component" $name)) }}
  {{- $_ := set $p "labels" (include "walfeed.labels" $ | fromYaml | merge (deepCopy $p.selector)) }}
  {{- with include "walfeed.mistake" (list $p $all) }}{{ fail (printf "pipeline %s: %s" $name .) }}{{ end }}

  {{- $_ := set $p.config "name" $name }}
  {{- $_ := set $p.config "scratch_dir" "/var/tmp/walfeed" }}
  {{- $files := dict }}
  {{- with $p.secrets.postgresPassword }}
    {{- $_ := set $files "postgres-password" . }}
    {{- $_ := set $p.config "postgres_password_file" "/run/secrets/walfeed/postgres-password" }}
  {{- end }}
  {{- range $property, $secret := $p.secrets.kafkaProperties }}
    {{- $_ := set $files $property $secret }}
    {{- $_ := mergeOverwrite $p.config (dict "kafka_property_files" (dict $property (print "/run/secrets/walfeed/" $property))) }}
  {{- end }}
  {{- $_ := set $p "secretFiles" $files }}
  {{- $_ := set $p "toml" (include "walfeed.toml" (list "" $p.config) | trim) }}
  {{- $_ := set $all $name $p }}
{{- end }}
{{- toJson $all }}
{{- end }}

{{/* Takes a pipeline and those before it. Says what the schema cannot see, or cannot put in words. */}}
{{- define "walfeed.mistake" -}}
{{- $p := first . }}
{{- $mistakes := list }}
{{- if and (not $p.fenced) (gt (int $p.replicas) 1) }}
  {{- $mistakes = append $mistakes "at-least-once delivery cannot fence an old leader, so it takes one replica. Set replicas to 1, or use exactly-once" }}
{{- end }}
{{- if or $p.config.until_caught_up (eq (toString $p.config.snapshot) "only") }}
  {{- $mistakes = append $mistakes "until_caught_up and `snapshot: only` exit, and a Deployment would start them again. Run them as a Job" }}
{{- end }}
{{- if regexMatch `://[^/@]*:[^/@]+@|(^|[\s?&])password\s*=` (toString $p.config.postgres) }}
  {{- $mistakes = append $mistakes "config.postgres holds a password. Put it in a Secret, and name that in secrets.postgresPassword" }}
{{- end }}
{{- if regexMatch `(?m)^\S*(password|secret|passphrase|key\W+pem)"? =` (include "walfeed.toml" (list "" $p.config.kafka_properties)) }}
  {{- $mistakes = append $mistakes "config.kafka_properties holds a secret. Put it in a Secret, and name that in secrets.kafkaProperties" }}
{{- end }}
{{- range $p.env }}
  {{- if regexMatch "^WALFEED_(CONFIG|NAME|HTTP|DELIVERY|SNAPSHOT|UNTIL_CAUGHT_UP|SHUTDOWN_SECONDS|SCRATCH_.*)$" .name }}
    {{- $mistakes = append $mistakes (printf "env has %s, which would override a setting that the pod is built around. Use config" .name) }}
  {{- end }}
{{- end }}
{{- if gt (len $p.fullname) 63 }}
  {{- $mistakes = append $mistakes (printf "%s is longer than 63 characters. Shorten the release's name" $p.fullname) }}
{{- end }}
{{- range last . }}
  {{- if eq .fullname $p.fullname }}
    {{- $mistakes = append $mistakes (printf "it would share its slot and its Deployment with %s. Rename one" .name) }}
  {{- end }}
{{- end }}
{{- join "; " $mistakes }}
{{- end }}

{{/* Takes a prefix and a map, and writes dotted keys. Helm's toToml would write 6 as 6.0. */}}
{{- define "walfeed.toml" -}}
{{- $prefix := first . }}
{{- range $key, $value := last . }}
  {{- $path := print $prefix (ternary $key (toJson $key) (regexMatch "^[A-Za-z0-9_-]+$" $key)) }}
  {{- if kindIs "map" $value }}
    {{- include "walfeed.toml" (list (print $path ".") $value) }}
  {{- else if not (kindIs "invalid" $value) }}
    {{- printf "%s = %s\n" $path (include "walfeed.tomlValue" (list $value)) }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "walfeed.tomlValue" -}}
{{- $value := first . }}
{{- $parts := list }}
{{- if kindIs "slice" $value }}
  {{- range $value }}{{ $parts = append $parts (include "walfeed.tomlValue" (list .)) }}{{ end }}
  {{- printf "[%s]" (join ", " $parts) }}
{{- else if kindIs "map" $value }}
  {{- printf "{ %s }" (include "walfeed.toml" (list "" $value) | trim | replace "\n" ", ") }}
{{- else }}
  {{- toRawJson $value }}
{{- end }}
{{- end }}

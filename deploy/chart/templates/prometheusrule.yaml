{{- if .Values.prometheusRule.enabled }}
{{- if not .Values.serviceMonitor.enabled }}
  {{- fail "prometheusRule needs serviceMonitor, whose labels its rules select" }}
{{- end }}
{{- /* The operator names each job after its Service. */}}
{{- $jobs := list }}
{{- $absences := list }}
{{- range include "walfeed.pipelines" . | fromJson }}
  {{- $jobs = append $jobs .fullname }}
  {{- $absences = append $absences (printf "absent(walfeed_pipeline_info{namespace=%q, job=%q, name=%q})" $.Release.Namespace .fullname .name) }}
{{- end }}
{{- $ours := printf "walfeed_pipeline_info{namespace=%q, job=~%q}" .Release.Namespace (join "|" $jobs) }}
{{- $rules := list }}
{{- range (.Files.Get "files/alerts.yaml" | fromYaml).groups | first | dig "rules" list }}
  {{- $_ := set . "expr" (ternary (join "\nor " $absences) (replace "walfeed_pipeline_info" $ours .expr) (eq .alert "WalfeedDown")) }}
  {{- if not (has .alert $.Values.prometheusRule.without) }}{{ $rules = append $rules . }}{{ end }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ .Release.Name | quote }}
  labels: {{- merge (deepCopy .Values.prometheusRule.labels) (include "walfeed.labels" . | fromYaml) | toYaml | nindent 4 }}
spec:
  groups:
    - name: walfeed
      rules: {{- toYaml $rules | nindent 8 }}
{{- end }}

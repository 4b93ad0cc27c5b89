{{- if .Values.dashboard.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}.dashboard
  labels: {{- merge (deepCopy .Values.dashboard.labels) (include "walfeed.labels" . | fromYaml) | toYaml | nindent 4 }}
data:
  walfeed.json: | {{- .Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}

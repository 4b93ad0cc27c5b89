{{- range include "walfeed.pipelines" . | fromJson }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .fullname }}
  labels: {{- toYaml .labels | nindent 4 }}
data:
  walfeed.toml: | {{- .toml | nindent 4 }}
{{- end }}

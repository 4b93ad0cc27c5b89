{{- range include "walfeed.pipelines" . | fromJson }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .fullname }}
  labels: {{- toYaml .labels | nindent 4 }}
spec:
  # Each pod has its own metrics, and one that cannot start has the most to tell.
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- toYaml .selector | nindent 4 }}
  ports:
    - {name: http, port: {{ int .port }}, targetPort: http}
{{- end }}

{{- range $p := include "walfeed.pipelines" . | fromJson }}
{{- /* walfeed must meet its own limit, and say so, before the kubelet evicts it. */}}
{{- $scratch := printf "%dMi" (add .config.scratch_limit_mb 64) }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .fullname }}
  labels: {{- toYaml .labels | nindent 4 }}
spec:
  replicas: {{ int .replicas }}
  strategy:
    {{- if .fenced }}
    # A new pod stands by before an old one goes.
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- else }}
    # Without fencing, two pods must not overlap.
    type: Recreate
    {{- end }}
  selector:
    matchLabels: {{- toYaml .selector | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (deepCopy .labels) .podLabels | toYaml | nindent 8 }}
      annotations: {{- merge (dict "checksum/config" (sha256sum .toml)) .podAnnotations | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ include "walfeed.serviceAccount" $ }}
      automountServiceAccountToken: false
      # A Service's variables would begin with WALFEED_, as settings do.
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ add .config.shutdown_seconds 10 }}
      securityContext: {{- toYaml $.Values.podSecurityContext | nindent 8 }}
      {{- with $.Values.imagePullSecrets }}
      imagePullSecrets: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- range $key := list "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" "priorityClassName" }}
      {{- with get $p $key }}
      {{ $key }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      {{- if not .affinity }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{- toYaml .selector | nindent 20 }}
      {{- end }}
      containers:
        - name: walfeed
          image: {{ $.Values.image | quote }}
          imagePullPolicy: {{ $.Values.imagePullPolicy }}
          args: [run]
          env:
            # Not a flag, so that commands given to `kubectl exec` have it too.
            - name: WALFEED_CONFIG
              value: /etc/walfeed/walfeed.toml
            {{- with .env }}{{ toYaml . | nindent 12 }}{{ end }}
          ports:
            - {name: http, containerPort: {{ int .port }}}
          # Neither asks /healthz: a restart mends no outage.
          livenessProbe:
            httpGet: {path: /livez, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{- merge (deepCopy .resources) (dict "requests" (dict "ephemeral-storage" $scratch)) | toYaml | nindent 12 }}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: config, mountPath: /etc/walfeed, readOnly: true}
            - {name: scratch, mountPath: {{ .config.scratch_dir }}}
            {{- if .secretFiles }}
            - {name: secrets, mountPath: /run/secrets/walfeed, readOnly: true}
            {{- end }}
            {{- range $directory, $_ := .secrets.mounts }}
            - {name: secret-{{ $directory }}, mountPath: /run/secrets/{{ $directory }}, readOnly: true}
            {{- end }}
            {{- with .volumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        - name: config
          configMap: {name: {{ .fullname }}}
        - name: scratch
          emptyDir: {sizeLimit: {{ $scratch }}}
        {{- with .secretFiles }}
        - name: secrets
          projected:
            defaultMode: 288 # 0440
            sources:
              {{- range $file, $secret := . }}
              - secret:
                  name: {{ $secret.name | quote }}
                  items: [{key: {{ $secret.key | quote }}, path: {{ $file | quote }}}]
              {{- end }}
        {{- end }}
        {{- range $directory, $secret := .secrets.mounts }}
        - name: secret-{{ $directory }}
          secret: {secretName: {{ $secret | quote }}, defaultMode: 288}
        {{- end }}
        {{- with .volumes }}{{ toYaml . | nindent 8 }}{{ end }}
{{- end }}

---
# Source: walfeed/templates/poddisruptionbudget.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: walfeed-shop
  labels:
    app.kubernetes.io/component: shop
    app.kubernetes.io/instance: walfeed
    app.kubernetes.io/managed-by: Helm
    app.kubernetes.io/name: walfeed
    app.kubernetes.io/version: 0.2.0
spec:
  maxUnavailable: 1
  # A pipeline that cannot start must not hold up a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/component: shop
      app.kubernetes.io/instance: walfeed
      app.kubernetes.io/name: walfeed

---
# Source: walfeed/templates/serviceaccount.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "walfeed"
  labels:
    app.kubernetes.io/name: walfeed
    app.kubernetes.io/instance: "walfeed"
    app.kubernetes.io/version: "0.2.0"
    app.kubernetes.io/managed-by: Helm
automountServiceAccountToken: false

---
# Source: walfeed/templates/configmap.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: walfeed-shop
  labels:
    app.kubernetes.io/component: shop
    app.kubernetes.io/instance: walfeed
    app.kubernetes.io/managed-by: Helm
    app.kubernetes.io/name: walfeed
    app.kubernetes.io/version: 0.2.0
data:
  walfeed.toml: |
    http = "0.0.0.0:9464"
    kafka = "kafka:9092"
    log_format = "json"
    name = "shop"
    postgres = "postgres://walfeed@postgres/shop"
    postgres_password_file = "/run/secrets/walfeed/postgres-password"
    scratch_dir = "/var/tmp/walfeed"
    scratch_limit_mb = 4096
    shutdown_seconds = 20
    tables = ["public.*"]

---
# Source: walfeed/templates/service.yaml
apiVersion: v1
kind: Service
metadata:
  name: walfeed-shop
  labels:
    app.kubernetes.io/component: shop
    app.kubernetes.io/instance: walfeed
    app.kubernetes.io/managed-by: Helm
    app.kubernetes.io/name: walfeed
    app.kubernetes.io/version: 0.2.0
spec:
  # Each pod has its own metrics, and one that cannot start has the most to tell.
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/component: shop
    app.kubernetes.io/instance: walfeed
    app.kubernetes.io/name: walfeed
  ports:
    - {name: http, port: 9464, targetPort: http}

---
# Source: walfeed/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: walfeed-shop
  labels:
    app.kubernetes.io/component: shop
    app.kubernetes.io/instance: walfeed
    app.kubernetes.io/managed-by: Helm
    app.kubernetes.io/name: walfeed
    app.kubernetes.io/version: 0.2.0
spec:
  replicas: 2
  strategy:
    # A new pod stands by before an old one goes.
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/component: shop
      app.kubernetes.io/instance: walfeed
      app.kubernetes.io/name: walfeed
  template:
    metadata:
      labels:
        app.kubernetes.io/component: shop
        app.kubernetes.io/instance: walfeed
        app.kubernetes.io/managed-by: Helm
        app.kubernetes.io/name: walfeed
        app.kubernetes.io/version: 0.2.0
      annotations:
        checksum/config: 28d67e5840277a502da38fad0d5fb7937e32db8a8498dad66dac2ff63cad8110
    spec:
      serviceAccountName: "walfeed"
      automountServiceAccountToken: false
      # A Service's variables would begin with WALFEED_, as settings do.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      securityContext:
        fsGroup: 65532
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/component: shop
                    app.kubernetes.io/instance: walfeed
                    app.kubernetes.io/name: walfeed
      containers:
        - name: walfeed
          image: "REPLACE_WITH_YOUR_IMAGE"
          imagePullPolicy: IfNotPresent
          args: [run]
          env:
            # Not a flag, so that commands given to `kubectl exec` have it too.
            - name: WALFEED_CONFIG
              value: /etc/walfeed/walfeed.toml
          ports:
            - {name: http, containerPort: 9464}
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
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 250m
              ephemeral-storage: 4160Mi
              memory: 256Mi
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: config, mountPath: /etc/walfeed, readOnly: true}
            - {name: scratch, mountPath: /var/tmp/walfeed}
            - {name: secrets, mountPath: /run/secrets/walfeed, readOnly: true}
      volumes:
        - name: config
          configMap: {name: walfeed-shop}
        - name: scratch
          emptyDir: {sizeLimit: 4160Mi}
        - name: secrets
          projected:
            defaultMode: 288 # 0440
            sources:
              - secret:
                  name: "shop-postgres"
                  items: [{key: "password", path: "postgres-password"}]

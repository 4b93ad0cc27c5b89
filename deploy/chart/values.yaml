# Required: an image built from docker/Dockerfile, with its tag or digest.
image: ""
imagePullPolicy: IfNotPresent
imagePullSecrets: []

# Required: one entry for each pipeline, under its name. An entry takes any key of `defaults`.
# Maps are merged with the default, and lists replace it.
pipelines: {}
#  shop:
#    replicas: 2
#    config:
#      postgres: postgres://walfeed@db/shop
#      kafka: broker:9092
#      tables: [public.*]
#    secrets:
#      postgresPassword: {name: shop-postgres, key: password}

defaults:
  # One instance leads and the others stand by, which needs exactly-once delivery.
  # With 0 the slot stays, and keeps WAL.
  replicas: 1

  # The keys of walfeed.toml. They go into a ConfigMap, so passwords are refused here.
  config:
    # The container's port follows. An IPv6 cluster needs "[::]:9464".
    http: 0.0.0.0:9464
    log_format: json
    # The scratch volume's size, and the pod's request for it, follow.
    scratch_limit_mb: 4096
    # The pod's grace period follows.
    shutdown_seconds: 20

  # Existing Secrets. All are mounted as files, so a new value needs no restart.
  secrets:
    # {name: SECRET, key: KEY}
    postgresPassword: {}
    # sasl.password: {name: SECRET, key: KEY}
    kafkaProperties: {}
    # DIRECTORY: SECRET puts each key of a Secret at /run/secrets/DIRECTORY/KEY, for certificates.
    mounts: {}

  # Memory is a fixed budget plus a small multiple of the largest row.
  resources:
    requests: {cpu: 250m, memory: 256Mi}
    limits: {memory: 1Gi}

  env: []
  volumes: []
  volumeMounts: []
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  # If empty, a pipeline's instances prefer different nodes.
  affinity: {}
  topologySpreadConstraints: []
  priorityClassName: ""

serviceAccount:
  create: true
  # By default the release's name, or `default` if none is created.
  name: ""
  # For a cloud identity, such as an IAM role.
  annotations: {}

# On OpenShift, set the three numbers to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}

# The next two need the Prometheus Operator. `labels` are for its selectors.
serviceMonitor:
  enabled: false
  interval: 15s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
  # Names of alerts to leave out, so that you can write your own.
  without: []

# A ConfigMap for Grafana's dashboard sidecar. One in a cluster shows every pipeline.
dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}

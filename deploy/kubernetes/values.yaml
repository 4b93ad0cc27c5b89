# What walfeed.yaml is rendered from, by `./dev manifests`. It is also a start for your own values.
image: REPLACE_WITH_YOUR_IMAGE
pipelines:
  shop:
    replicas: 2
    config:
      postgres: postgres://walfeed@postgres/shop
      kafka: kafka:9092
      tables: [public.*]
    secrets:
      postgresPassword: {name: shop-postgres, key: password}

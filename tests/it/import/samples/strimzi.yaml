apiVersion: kafka.strimzi.io/v1
kind: KafkaConnect
metadata:
  name: connect
spec:
  bootstrapServers: 127.0.0.1:9092
  config:
    key.converter: org.apache.kafka.connect.json.JsonConverter
    key.converter.schemas.enable: false
    value.converter: org.apache.kafka.connect.json.JsonConverter
    value.converter.schemas.enable: false
---
apiVersion: kafka.strimzi.io/v1
kind: KafkaConnector
metadata:
  name: shop-cdc
spec:
  class: io.debezium.connector.postgresql.PostgresConnector
  tasksMax: 1
  config:
    plugin.name: pgoutput
    database.hostname: 127.0.0.1
    database.port: 5432
    database.user: cdc
    database.password: hunter2
    database.dbname: shop
    topic.prefix: shop
    slot.name: shop_cdc
    table.include.list: >
      public.orders,
      public\.café
    tombstones.on.delete: false
---
apiVersion: kafka.strimzi.io/v1
kind: KafkaConnector
metadata:
  name: search
spec:
  class: org.example.SearchSinkConnector

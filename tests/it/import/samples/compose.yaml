x-json: &json
  KEY_CONVERTER: org.apache.kafka.connect.json.JsonConverter
  VALUE_CONVERTER: org.apache.kafka.connect.json.JsonConverter
services:
  orders:
    environment:
      - BOOTSTRAP_SERVERS=127.0.0.1:9093
  connect:
    image: debezium/connect
    environment:
      <<: *json
      BOOTSTRAP_SERVERS: 127.0.0.1:9092
      CONFIG_STORAGE_TOPIC: configs
      CONNECT_KEY_CONVERTER_SCHEMAS_ENABLE: "false"
      CONNECT_VALUE_CONVERTER_SCHEMAS_ENABLE: false

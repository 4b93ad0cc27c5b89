# PostgreSQL, Kafka and walfeed on one machine, to try things out. Not for production.
#
#   docker compose up --build --detach
#   docker compose exec postgres psql -U shop -c "INSERT INTO orders (item) VALUES ('string')"
#   docker compose exec kafka /opt/kafka/bin/kafka-console-consumer.sh --bootstrap-server kafka:19092 \
#     --topic shop.public.orders --from-beginning --isolation-level read_committed
#   docker compose exec walfeed walfeed status
#   docker compose down --volumes
name: walfeed

services:
  postgres:
    image: postgres:18
    command: [postgres, -c, wal_level=logical, -c, max_slot_wal_keep_size=10GB]
    environment:
      POSTGRES_USER: shop
      POSTGRES_PASSWORD: shop
    configs:
      - {source: schema, target: /docker-entrypoint-initdb.d/shop.sql}
    volumes: [postgres:/var/lib/postgresql]
    ports: ["127.0.0.1:5432:5432"]
    healthcheck:
      # By TCP, which is closed until the schema is in place.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, shop]
      interval: 2s
      retries: 30

  kafka:
    image: apache/kafka:4.4.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,INSIDE://:19092,CONTROLLER://:19093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INSIDE://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:19093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      # The defaults take three brokers.
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    volumes: [kafka:/var/lib/kafka/data]
    ports: ["127.0.0.1:9092:9092"]

  walfeed:
    build: {context: .., dockerfile: docker/Dockerfile}
    command: [run, --table, "public.*", --http, "0.0.0.0:9464"]
    # Variables, so that commands given to `docker compose exec` have them too.
    environment:
      WALFEED_NAME: shop
      WALFEED_POSTGRES: postgres://shop:shop@postgres:5432/shop
      WALFEED_KAFKA: kafka:19092
    ports: ["127.0.0.1:9464:9464"]
    read_only: true
    volumes: [scratch:/tmp]
    cap_drop: [ALL]
    stop_grace_period: 30s
    restart: unless-stopped
    depends_on:
      postgres: {condition: service_healthy}
      # walfeed waits for the broker by itself.
      kafka: {condition: service_started}

configs:
  schema:
    content: |
      CREATE TABLE orders (
        id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        item text NOT NULL,
        placed_at timestamptz NOT NULL DEFAULT now()
      );
      INSERT INTO orders (item) VALUES ('kite');

volumes:
  postgres:
  kafka:
  scratch:

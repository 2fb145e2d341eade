# One Kafka and one worker, for trying the pipeline out. Kafka has no authentication, so only loopback reaches it.
name: visitor-stitch

services:
  kafka:
    image: apache/kafka:4.0.0
    ports:
      - "127.0.0.1:9092:9092"
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,WORKERS://:19092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,WORKERS://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,WORKERS:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: WORKERS
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: "0"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
    volumes:
      - kafka:/var/lib/kafka/data
    healthcheck:
      test: /opt/kafka/bin/kafka-broker-api-versions.sh --bootstrap-server kafka:19092
      interval: 10s
      timeout: 15s
      retries: 12

  worker:
    build:
      context: .
      dockerfile: deploy/Dockerfile
    environment:
      STITCH_BROKER: kafka:19092
      # Only the first start sets the model. For guesses, run `stitch rollout default`.
      STITCH_MODEL: ${STITCH_MODEL:-logins-only}
      # Inside a container the API cannot bind to loopback, so it needs a token. Set your own on a shared machine.
      STITCH_HTTP: 0.0.0.0:6066
      STITCH_TOKEN: ${STITCH_TOKEN:-local-trial}
    ports:
      - "127.0.0.1:6066:6066"
    volumes:
      - worker:/data
    depends_on:
      kafka:
        condition: service_healthy
    restart: unless-stopped
    stop_grace_period: 30s

volumes:
  kafka:
  worker:

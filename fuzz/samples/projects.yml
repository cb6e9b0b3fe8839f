# Seeds for the `compose` target, one to a document.
x-common: &common
  image: confluentinc/cp-kafka:7.6.0
  networks: [back]
services:
  zookeeper:
    image: confluentinc/cp-zookeeper:7.6.0
    networks: [back]
    environment:
      ZOOKEEPER_CLIENT_PORT: 2181
  one:
    <<: *common
    hostname: one
    ports: ["127.0.0.1:29092:29092", "9100-9102:9100-9102/tcp"]
    environment:
      KAFKA_BROKER_ID: 1
      KAFKA_ZOOKEEPER_CONNECT: zookeeper:2181
      KAFKA_ADVERTISED_LISTENERS: INSIDE://one:9092,OUTSIDE://localhost:29092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS: 1
  two:
    extends: one
    hostname: two
    ports: !override ["29093:29092"]
    environment:
      KAFKA_BROKER_ID: 2
networks:
  back: { name: shared, external: true }
---
services:
  kafka:
    image: bitnami/kafka:${TAG:-3.6}
    container_name: broker
    ports:
      - { target: 9092, published: "${PORT}", host_ip: "::1" }
    networks:
      default: { aliases: [bus], ipv4_address: 172.20.0.5 }
    environment:
      - KAFKA_CFG_NODE_ID=0
      - KAFKA_CFG_PROCESS_ROLES=controller,broker
      - KAFKA_CFG_LISTENERS=PLAINTEXT://:9092,CONTROLLER://:9093
      - KAFKA_CFG_ADVERTISED_LISTENERS=PLAINTEXT://${HOST?needed}:$PORT
      - KAFKA_CFG_CONTROLLER_QUORUM_VOTERS=0@kafka:9093
      - KAFKA_CFG_CONTROLLER_LISTENER_NAMES=CONTROLLER
  app:
    build: .
    extra_hosts: ["host.docker.internal:host-gateway"]
    links: ["kafka:bus"]
    command: sh -c "consume --bootstrap-server bus:9092"
# .env
export PORT = 9092 # published
HOST="host.docker.${DOMAIN:-internal}"
COMPOSE_PROJECT_NAME='shop'
---
services:
  redpanda:
    image: redpandadata/redpanda:v24.1.1
    profiles: [light]
    ports: ["19092:19092"]
    command:
      - redpanda start
      - --kafka-addr in://0.0.0.0:9092,out://0.0.0.0:19092
      - --advertise-kafka-addr=in://redpanda:9092,out://localhost:19092
  console:
    image: redpandadata/console
    network_mode: service:redpanda
    deploy: { replicas: 2 }
    environment:
      KAFKA_BROKERS: redpanda:9092
---
kafka:
  image: quay.io/strimzi/kafka:0.40.0-kafka-3.7.0
  net: host
  command: bin/kafka-server-start.sh config/server.properties --override listeners=$${LISTEN}
  environment:
    LISTEN: PLAINTEXT://:9092
---
services:
  kafka:
    image: quay.io/debezium/kafka:2.7
    ports: ["9092"]
    environment:
      CLUSTER_ID: MkU3OEVBNTcwNTJENDM2Qk
      NODE_ID: 1
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_CREATE_TOPICS: "a:1:1"
  connect:
    image: quay.io/debezium/connect:2.7
    network_mode: host
    environment:
      BOOTSTRAP_SERVERS: localhost:9092

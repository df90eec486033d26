# A console, a gateway, a coordinator and two workers, for one machine. See docs/deployment.md.
name: shardhelm

x-postgres: &postgres
  image: ${POSTGRES_IMAGE:-postgres:17}
  command: [postgres, -c, wal_level=logical, -c, max_prepared_transactions=64]
  environment:
    POSTGRES_DB: app
    POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-shardhelm}
    PGDATA: /data/postgres
  shm_size: 256mb
  restart: unless-stopped
  healthcheck:
    # Over TCP, since the server that runs while the image sets itself up has only a socket.
    test: [CMD, pg_isready, --host=127.0.0.1, --username=postgres, --dbname=app]
    interval: 2s
    retries: 30

services:
  console:
    build: .
    environment:
      SHARDHELM_COORDINATOR: postgres://postgres:${POSTGRES_PASSWORD:-shardhelm}@coordinator:5432/app
      SHARDHELM_WORKER: >-
        worker-1=postgres://postgres:${POSTGRES_PASSWORD:-shardhelm}@worker-1:5432/app
        worker-2=postgres://postgres:${POSTGRES_PASSWORD:-shardhelm}@worker-2:5432/app
      SHARDHELM_PUBLIC_URL: http://localhost:8080
      SHARDHELM_ADMIN_PASSWORD: ${SHARDHELM_ADMIN_PASSWORD:-}
      SHARDHELM_TOKEN: ${SHARDHELM_TOKEN:-}
    ports: ["127.0.0.1:8080:8080"]
    read_only: true
    cap_drop: [ALL]
    restart: unless-stopped
    depends_on:
      coordinator: { condition: service_healthy }
      worker-1: { condition: service_healthy }
      worker-2: { condition: service_healthy }

  gateway:
    build: .
    command: [gateway]
    environment:
      SHARDHELM_COORDINATOR: postgres://postgres:${POSTGRES_PASSWORD:-shardhelm}@coordinator:5432/app
      SHARDHELM_LISTEN: ":6432"
      SHARDHELM_LINK_LISTEN: ":6433"
      SHARDHELM_ADVERTISE: gateway:6433
      SHARDHELM_SWITCH_ON: gateway:6433
      SHARDHELM_METRICS_LISTEN: ":9432"
    ports: ["127.0.0.1:${GATEWAY_PORT:-6432}:6432"]
    read_only: true
    # A large reply from a worker is kept in a temporary file.
    volumes: ["gateway:/tmp"]
    cap_drop: [ALL]
    restart: unless-stopped
    stop_grace_period: 70s
    healthcheck:
      test: [CMD, shardhelm, health, "--listen=:9432"]
    depends_on:
      console: { condition: service_healthy }

  coordinator:
    <<: *postgres
    ports: ["127.0.0.1:${POSTGRES_PORT:-15432}:5432"]
    volumes: ["coordinator:/data"]

  worker-1:
    <<: *postgres
    volumes: ["worker-1:/data"]

  worker-2:
    <<: *postgres
    volumes: ["worker-2:/data"]

volumes:
  gateway:
  coordinator:
  worker-1:
  worker-2:

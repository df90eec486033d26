# A console, a coordinator and two workers, for one machine. See docs/deployment.md.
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
  coordinator:
  worker-1:
  worker-2:

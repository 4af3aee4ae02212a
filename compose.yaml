# Two nodes on one Postgres. docs/deployment.md names the variables to set.

x-node: &node
  build: .
  command: ["--backend", "${BACKEND_URL:?}"]
  environment:
    ANTIPHON_API_KEYS: ${ANTIPHON_API_KEYS:?}
    ANTIPHON_SEAL_KEY: ${ANTIPHON_SEAL_KEY:?}
    ANTIPHON_BACKEND_KEY: ${ANTIPHON_BACKEND_KEY:-}
    ANTIPHON_DB: postgresql://antiphon@postgres/antiphon
    PGPASSWORD: ${POSTGRES_PASSWORD:?}
  depends_on:
    postgres:
      condition: service_healthy
  init: true
  restart: unless-stopped
  stop_grace_period: 40s

services:
  first:
    <<: *node
    ports: ["127.0.0.1:8700:8700"]
  second:
    <<: *node
    ports: ["127.0.0.1:8701:8700"]
  postgres:
    image: postgres:15
    environment:
      POSTGRES_USER: antiphon
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    healthcheck:
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "antiphon"]
      interval: 2s
      retries: 30
    restart: unless-stopped
    volumes: ["postgres:/var/lib/postgresql/data"]

volumes:
  postgres:

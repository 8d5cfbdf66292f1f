# PostgreSQL, a schema that two commands copy, and the example pair. See docs/install.md.
# The default secrets are public: they suit only these ports on loopback.
name: outfeed

x-service: &service
  restart: on-failure
  depends_on:
    postgres: { condition: service_healthy }

services:
  postgres:
    image: postgres:17
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-example}
    ports: ["127.0.0.1:54320:5432"]
    volumes:
      - data:/var/lib/postgresql/data
      - ./examples/compose/init.sql:/docker-entrypoint-initdb.d/init.sql:ro
    healthcheck:
      # Over TCP, because the server that runs init.sql listens only on a socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, postgres]
      interval: 1s
      retries: 60

  outfeed:
    <<: *service
    build: .
    command: [serve, --db, "postgres://postgres@postgres:5432/shop?sslmode=disable", --track, "public.*", --config, /etc/outfeed.yaml]
    environment:
      PGPASSWORD: ${POSTGRES_PASSWORD:-example}
      TOKEN: ${TOKEN:-example-token}
    ports: ["127.0.0.1:7070:7070", "127.0.0.1:7071:7071"]
    volumes:
      - ./examples/compose/outfeed.yaml:/etc/outfeed.yaml:ro

  mirror:
    <<: *service
    build: .
    command: [mirror, --db, "postgres://postgres@postgres:5432/shop_copy?sslmode=disable", --addr, "outfeed:7070"]
    environment:
      PGPASSWORD: ${POSTGRES_PASSWORD:-example}
      OUTFEED_TOKEN: ${TOKEN:-example-token}

  tenants:
    <<: *service
    build: { context: ., target: examples }
    command: [tenants, -grpc, "0.0.0.0:7080", -http, "0.0.0.0:8080"]
    environment:
      DATABASE_URL: postgres://postgres@postgres:5432/tenants?sslmode=disable
      PGPASSWORD: ${POSTGRES_PASSWORD:-example}
      TOKEN: ${TOKEN:-example-token}
    ports: ["127.0.0.1:7080:7080", "127.0.0.1:8080:8080"]

  i18n:
    <<: *service
    build: { context: ., target: examples }
    command: [i18n, -tenants, "tenants:7080", -http, "0.0.0.0:8081"]
    environment:
      DATABASE_URL: postgres://postgres@postgres:5432/i18n?sslmode=disable
      PGPASSWORD: ${POSTGRES_PASSWORD:-example}
      TOKEN: ${TOKEN:-example-token}
    ports: ["127.0.0.1:8081:8081"]

volumes:
  data:

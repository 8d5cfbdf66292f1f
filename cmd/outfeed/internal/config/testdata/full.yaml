name: tenants
database: ${env:TEST_DATABASE}
schema: feed
grpc:
  bind: 0.0.0.0:7070
  tls: { cert: cert.pem, key: key.pem, client_ca: ca.pem }
  service_aliases: [EventService]
http: { bind: 127.0.0.1:7071 }
tokens:
  - { name: i18n, token: "${env:TEST_TOKEN}", types: [tenant], tenants: [Zürich] }
  - name: operator # may change things
    token: "007"
    admin: true
track:
  - { type: tenant, table: tenants, columns: [id, name], tenant: org_id, soft_delete: deleted_at, backfill: false }
retention:
  - { type: tenant, compact_after: 168h, delete_after: 2160h }
limits: { subscribers: 50, replay_connections: 2 }
sources:
  - id: ingest
    kind: queue
    config: { bind: 127.0.0.1:50051 }
sinks:
  - id: local-users
    kind: table
    from: { uri: "http://127.0.0.1:7080", types: [user], start: now }
    dead_letters: true
    rename: { created: V1.UserCreated }
    config: { table: users }
  - id: replicated
    kind: table
    from:
      uri: [127.0.0.1:7080, 127.0.0.1:7081]
      types: [user]
    config:
      table: copies

name: shop
database: ${env:DATABASE_URL}
grpc: { bind: "0.0.0.0:7070" }
http: { bind: "0.0.0.0:7071" }
tokens:
  - { name: operator, token: "${env:TOKEN}", admin: true }
track:
  - { type: order, table: orders, columns: [id, status, total], tenant: tenant }

name: shop
grpc: { bind: "0.0.0.0:7070" }
http: { bind: "0.0.0.0:7071" }
tokens:
  - { name: operator, token: "${env:TOKEN}", admin: true }

sinks:
  - id: printer
    kind: grpc
    rename: { booking.created: V1.RoomBooked }
    config:
      uri: http://127.0.0.1:5001
      concurrency_limit: 4

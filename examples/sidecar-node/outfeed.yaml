sinks:
  - id: bookings
    kind: projector
    from: { types: [booking] }
    rename: { created: V1.RoomBooked, paid: V1.PaymentRecorded, deleted: V1.BookingCancelled }
    config:
      uri: http://127.0.0.1:9091
      target: mongodb://127.0.0.1:27017/app
      collection: bookings

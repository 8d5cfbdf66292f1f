version: v2
modules:
  - path: proto
lint:
  use: [STANDARD]
  # Other people's clients and servers speak these contracts, so their names are not ours to choose.
  ignore:
    - proto/outfeed/v1/event_service.proto
    - proto/eventuous
    - proto/thadam
breaking:
  use: [FILE] # generated code must keep compiling, too

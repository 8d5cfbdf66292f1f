# Run from the repository's root, by `make generate`.
version: v2
inputs:
  - directory: proto
    paths: [proto/outfeed/v1]
plugins:
  - local: clients/node/node_modules/.bin/protoc-gen-ts_proto
    out: clients/node/src/generated
    strategy: all
    opt:
      - outputServices=grpc-js
      - env=node
      - forceLong=bigint
      - useDate=false # A Date would drop the microseconds.
      - useMapType=true # An object would drop the key "__proto__".
      - useExactTypes=false
      - outputJsonMethods=false
      - annotateFilesWithVersion=false
      - exportCommonSymbols=false
      - lowerCaseServiceMethods=true

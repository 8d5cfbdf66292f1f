version: "2"

run:
  allow-parallel-runners: true
  build-tags: [services, install, clients]

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bidichk
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - nilnesserr
    - nolintlint
    - revive
    - rowserrcheck
    - unconvert
  exclusions:
    presets: [std-error-handling]
    rules:
      # Only the public packages must document every export.
      - { linters: [revive], path: "(^|/)(internal|cmd|bench|examples|tests)/", text: "^exported:" }
      - { linters: [errcheck], path: _test\.go, source: "^\\s*(defer|go) " }
  settings:
    errcheck:
      exclude-functions: [github.com/outfeed/outfeed/internal/dburl.Close]
    errorlint:
      errorf: false # %v is how an error is kept out of the contract
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - { name: exported, arguments: [disable-stuttering-check] }
        - { name: package-comments }
        - { name: error-return }
        - { name: errorf }
        - { name: receiver-naming }
    depguard:
      # Each layer lists the packages of this module that it may import.
      rules:
        leaves:
          list-mode: lax
          files: ["${base-path}/internal/**", "!$test"]
          deny: [{ pkg: github.com/outfeed/outfeed, desc: "internal packages are leaves" }]
          allow:
            - github.com/outfeed/outfeed/internal
        base:
          list-mode: lax
          files: ["${base-path}/proto/**", "${base-path}/migrations/**", "${base-path}/state/**", "!$test"]
          deny: &module [{ pkg: github.com/outfeed/outfeed, desc: "it is not below this layer" }]
          allow:
            - github.com/outfeed/outfeed/internal
            - github.com/outfeed/outfeed/state
        store:
          list-mode: lax
          files: ["${base-path}/store/**", "!$test"]
          deny: *module
          allow:
            - github.com/outfeed/outfeed/internal
            - github.com/outfeed/outfeed/migrations
            - github.com/outfeed/outfeed/state
            - github.com/outfeed/outfeed/store
        feed:
          list-mode: lax
          files: ["${base-path}/feed/**", "!$test"]
          deny: *module
          allow:
            - github.com/outfeed/outfeed/feed
            - github.com/outfeed/outfeed/internal
            - github.com/outfeed/outfeed/state
            - github.com/outfeed/outfeed/store
        api:
          list-mode: lax
          files: ["${base-path}/api/**", "!$test"]
          deny: *module
          allow:
            - github.com/outfeed/outfeed/api
            - github.com/outfeed/outfeed/feed
            - github.com/outfeed/outfeed/internal
            - github.com/outfeed/outfeed/proto
            - github.com/outfeed/outfeed/state
            - github.com/outfeed/outfeed/store
        consumer:
          list-mode: lax
          files: ["${base-path}/consumer/**", "!$test"]
          deny: *module
          allow:
            - github.com/outfeed/outfeed/consumer
            - github.com/outfeed/outfeed/internal
            - github.com/outfeed/outfeed/migrations
            - github.com/outfeed/outfeed/proto
            - github.com/outfeed/outfeed/state
        binary:
          list-mode: lax
          files: ["${base-path}/cmd/**", "!$test"]
          deny:
            - { pkg: github.com/outfeed/outfeed/examples, desc: "the examples use the product, and are no part of it" }
            - { pkg: github.com/outfeed/outfeed/tests, desc: "it is for tests" }
        connector:
          list-mode: lax
          files: ["${base-path}/connector/**", "!$test"]
          deny: *module
          allow:
            - github.com/outfeed/outfeed/connector
            - github.com/outfeed/outfeed/consumer
            - github.com/outfeed/outfeed/feed
            - github.com/outfeed/outfeed/internal
            - github.com/outfeed/outfeed/migrations
            - github.com/outfeed/outfeed/proto
            - github.com/outfeed/outfeed/state

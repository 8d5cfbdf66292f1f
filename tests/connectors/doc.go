// Package connectors tests the sinks through the outfeed binary. Every kind and target goes through the same
// troubles, in runSuite.
//
// Tests that need MongoDB, NATS, Kafka or Node have the build tag "services" and one of those words in their
// names, here and in the connectors' own packages. `make test-services` runs them.
package connectors

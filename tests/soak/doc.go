// Package soak holds Outfeed to its guarantees under faults. It has only tests.
//
// A run starts a PostgreSQL, three replicas and some consumers, and injects seeded faults, restores and
// migrations while writers work. It records what the writers committed, what the database numbered and
// what the readers saw. Then one checker for each guarantee reads that history.
//
// `make test` injects each fault once. `make soak` runs rounds until it has injected FAULTS faults and
// numbered EVENTS events; SEED picks the faults and the writes, though not the timing.
package soak

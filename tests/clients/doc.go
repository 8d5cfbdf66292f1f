// Package clients drives the Go, Node and Java consumers through the same scenarios, against the real binary.
//
// Each language has a driver: a small program on its library that runs one consumer until it is stopped. Go's is the
// test binary itself. The tests have the build tag clients, and `make test-clients` builds the drivers and runs them.
//
// # Settings
//
// A driver takes no arguments. An unset or empty variable leaves the library's default.
//
//	DRIVER_ADDRS              HOST:PORT of each replica, with commas between
//	DRIVER_DB                 the consumer's database, as postgres://USER@HOST:PORT/NAME?sslmode=disable
//	DRIVER_NAME               the consumer's name
//	DRIVER_COPY               what tells this process from other copies
//	DRIVER_MODE               "once", the default, or "effects" for at least once
//	DRIVER_TYPES              entity types, with commas between
//	DRIVER_TENANTS            tenant ids, with commas between
//	DRIVER_CHANGED            changed columns, with commas between
//	DRIVER_STATE              "1" asks for state
//	DRIVER_FROM_NOW           "1" begins at the head if there is no checkpoint
//	DRIVER_TOKEN              the bearer token
//	DRIVER_CA                 a PEM file of certificates to trust, which turns TLS on
//	DRIVER_HEARTBEAT_MS       the heartbeat
//	DRIVER_MAX_BACKOFF_MS     the longest pause before a retry
//	DRIVER_DEAD_LETTER_AFTER  the failed attempts after which an event becomes a dead letter
//
// # The handler
//
// The library creates Outfeed's own tables. The suite creates these:
//
//	create table handled (
//	  seq bigserial, tx xid8 default pg_current_xact_id(),
//	  copy text, event_id bigint, transaction_id bigint, entity_type text, entity_id text, event_type text,
//	  tenant_id text, payload text, state text, traceparent text
//	);
//	create table poison (entity_id text primary key);
//
// For each event the handler runs one statement: with "once" in the checkpoint's transaction, and with
// "effects" on a connection of its own, where it commits at once.
//
//	insert into handled (copy, event_id, transaction_id, entity_type, entity_id, event_type, tenant_id, payload, state, traceparent)
//	values (…) returning exists (select from poison p where p.entity_id = handled.entity_id)
//
// If that returns true, the handler then fails with the message "poisoned". The payload is its bytes as
// UTF-8, and traceparent is that key of the metadata; both are "" if absent. The state is "" unless it was
// asked for, "gone" for an entity that is gone, and otherwise JSON. Where the library parses JSON, the driver
// parses the state and writes it again, so that the suite sees whether numbers stay exact.
//
// # Output and exit codes
//
// A driver prints "started" on stdout just before it runs the consumer. The library logs to stderr, in any
// form, and each failure that it retries appears there with its cause.
//
// On SIGTERM the driver stops the consumer, which releases its lease, prints "stopped" and exits with 0. If the
// consumer ends with an error, the driver prints "failed: REASON: MESSAGE" on stdout and exits with 1. REASON
// comes from the error's type or code, never from its text:
//
//	CURSOR_REWOUND, POSITION_EXPIRED, CURSOR_FOREIGN, CURSOR_INVALID, ID_BEYOND_HEAD, UNAUTHENTICATED, PERMISSION_DENIED
//	OTHER_PURPOSE  the name is in use for another filter
//	SHARDED        the name is a group's, and the library has no groups
//	OTHER          anything else
//
// # Java
//
// `make java` builds both programs, which run with `java -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -jar`:
//
//	clients/java/driver/target/driver.jar
//	clients/java/spring-service/target/spring-service.jar
//
// The second is a Spring Boot service on JPA, with the starter. It reads DRIVER_DB, here the producer's database,
// which Outfeed must have migrated, and creates the table orders (id bigint, total numeric). It prints "started",
// and then runs each line of stdin in one @Transactional method:
//
//	place ID TOTAL  stores the order, and appends "placed" of the type "order" with the payload {"id": ID, "total": TOTAL}
//	cancel ID       deletes the order, and appends "cancelled"
//	fail ID TOTAL   does what place does, and then throws
//
// Each transaction is annotated with {"actor": "spring"}. The service answers each line with "committed" or
// "rolled back", and exits with 0 when stdin ends. With DRIVER_ADDRS it also listens to the type "order" under
// the name "totals", and keeps the table totals (id bigint, total numeric) through JPA.
//
// # Node
//
// `make node` builds the library. The driver then runs from any directory, as
//
//	node clients/node/driver/driver.mjs
//
// It has a third DRIVER_MODE, "orders", in which it keeps a read model of the Spring service's events, once. The suite
// creates the table orders (id bigint primary key, total numeric, actor text). On "placed" the driver inserts the
// payload's id and total, with the metadata's actor, and on "cancelled" it deletes the entity's row.
package clients

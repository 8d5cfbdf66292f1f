package soak

import (
	"fmt"
	"strings"
	"testing"

	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/testkit"
)

// The same tellers and the same checker, with release 0.1 on both sides. It has a mirror for each table.
func TestTheReleasedMirrorIsNotConsistent(t *testing.T) {
	serve := func(database, config string) (addr string) {
		addr = testkit.FreeAddr(t)
		testkit.Start(t, testkit.ReleasedCommand(t, "serve", "--config", testkit.WriteFile(t, "outfeed.yaml", config),
			"--db", database, "--grpc", addr, "--http", testkit.FreeAddr(t)))
		return addr
	}
	producerURL, localURL := dbtest.PostgresURL(t), dbtest.PostgresURL(t)
	producer, local := dbtest.Open(t, producerURL), dbtest.Open(t, localURL)
	dbtest.Exec(t, producer, bankTables+bankDeposits)
	dbtest.Exec(t, local, bankTables)
	addr := serve(producerURL, "track:\n"+bankTracks())
	sinks := "sinks:\n"
	for _, name := range bankTypes {
		sinks += fmt.Sprintf("  - { id: %s, kind: mirror, from: { uri: %q, types: [%[1]s] }, config: { table: %[1]s } }\n", name, "http://"+addr)
	}
	serve(localURL, sinks)
	startAudit(t, producer, local)
	defer startTellers(producer, *seed)()

	h := &history{}
	within(func() bool {
		h.audits = readAudits(t, local)
		return len(h.audits) >= 30
	})
	if err := h.consistent(); err == nil || !strings.Contains(err.Error(), "half a transaction") {
		t.Fatalf("of %d commits, the checker says %v", len(h.audits), err)
	}
}

package bench

import (
	"fmt"
	"strings"
	"testing"

	outfeedv1 "github.com/outfeed/outfeed/proto/outfeed/v1"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

// copyFigures is what one way of keeping a copy achieves.
type copyFigures struct {
	fill, refill, behind, update float64 // seconds
	perSecond, delay             float64
	serverMB, mirrorMB           float64
}

// underLoad measures a copy that is live.
func (f *copyFigures) underLoad(k *bank) {
	f.perSecond, f.behind = k.throughput()
	f.delay = k.delay()
}

func logicalReplication(k *bank) (f copyFigures) {
	dbtest.Psql(k.b, k.copyURL, dbtest.Tool(k.b, "pg_dump", "--schema-only", k.sourceURL))
	f.fill = seconds(func() {
		dbtest.Exec(k.b, k.source, "create publication bank for table "+strings.Join(keyedTables, ", "))
		dbtest.Psql(k.b, k.copyURL, fmt.Sprintf("create subscription bank connection '%s' publication bank", k.sourceURL))
		k.await("the first fill", func() bool {
			return k.ask(k.copy, "select count(*)::text from pg_subscription_rel where srsubstate in ('f', 's', 'r')") == "3"
		})
	})
	k.check()
	f.underLoad(k)
	f.update = k.updateAll()
	dbtest.Psql(k.b, k.copyURL, "drop subscription bank")
	return f
}

func startMirror(k *bank, s server) *testkit.Process {
	mirror := testkit.Outfeed(k.b, "mirror", "--addr", s.grpc, "--db", k.copyURL)
	k.await("the first fill", func() bool {
		if mirror.Exited() {
			k.b.Fatal("the mirror has given up")
		}
		return strings.Contains(mirror.Stderr(), "the copy is consistent")
	})
	return mirror
}

func awaitBackfills(k *bank, s server) {
	client := outfeedv1.NewFeedServiceClient(feedkit.Dial(k.b, s.grpc))
	k.await("the backfills", func() bool {
		described, err := client.Describe(k.b.Context(), &outfeedv1.DescribeRequest{})
		must(k.b, err)
		finished := 0
		for _, t := range described.GetTypes() {
			if t.GetTracking().GetBackfill().GetStatus() == outfeedv1.BackfillStatus_BACKFILL_STATUS_FINISHED {
				finished++
			}
		}
		return finished == len(keyedTables)
	})
}

// outfeedMirror runs the two commands. Without load, it does only the work that grows with the rows.
func outfeedMirror(k *bank, target *dbtest.Server, load bool) (f copyFigures) {
	var s server
	var mirror *testkit.Process
	f.fill = seconds(func() {
		s = k.serve()
		mirror = startMirror(k, s)
	})
	defer s.Kill()
	k.check()
	mirror.Kill()
	awaitBackfills(k, s)

	k.newCopy(target)
	f.refill = seconds(func() { mirror = startMirror(k, s) })
	defer mirror.Kill()
	if load {
		f.underLoad(k)
	}
	f.update = k.updateAll()
	f.serverMB = peakMB(s.Pid())
	f.mirrorMB = peakMB(mirror.Pid())
	return f
}

// BenchmarkReplication copies pgbench's tables to another cluster, by logical replication and by a mirror.
// Each has a source of its own, and runs alone.
func BenchmarkReplication(b *testing.B) {
	accounts := scaled(1_000_000)
	source := dbtest.StartStockServer(b, "wal_level=logical")
	// By default, a new subscription may wait 5 s for its first worker.
	target := dbtest.StartStockServer(b, "wal_retrieve_retry_interval=100ms")
	logical := logicalReplication(newBank(b, source, target, accounts))
	ours := outfeedMirror(newBank(b, source, target, accounts), target, true)
	tenth := outfeedMirror(newBank(b, source, target, max(1, accounts/10)), target, false)

	const against = ", against logical replication"
	rows := number(float64(accounts)) + " rows"
	for _, f := range []figure{
		{name: "pgbench with 8 clients and a live copy" + against, value: ours.perSecond, reference: logical.perSecond, unit: "tx/s", atLeast: 0.8},
		{name: "How far the copy is behind when pgbench ends" + against, value: 1000 * ours.behind, reference: 1000 * logical.behind, unit: "ms"},
		{name: "First fill of " + rows + ", from the start of tracking" + against, value: ours.fill, reference: logical.fill, unit: "s", atMost: 4},
		{name: "First fill of a new copy, on a backfilled feed" + against, value: ours.refill, reference: logical.fill, unit: "s", atMost: 2.5},
		{name: "Update of " + rows + ", until the copy has it" + against, value: ours.update, reference: logical.update, unit: "s", atMost: 2.5},
		{name: "The copy's median delay at 500 tx/s", value: ours.delay, unit: "ms", atMost: 100},
		{name: "That delay" + against, value: ours.delay, reference: logical.delay, unit: "ms"},
		{name: "Server's peak memory with " + rows + ", against a tenth", value: ours.serverMB, reference: tenth.serverMB, unit: "MB", atMost: 1.2},
		{name: "Mirror's peak memory with " + rows + ", against a tenth", value: ours.mirrorMB, reference: tenth.mirrorMB, unit: "MB", atMost: 1.2},
	} {
		report(b, f)
	}
}

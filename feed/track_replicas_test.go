package feed_test

import (
	"context"
	"strings"
	"sync"
	"testing"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/testkit"
)

// replica is a process that has tracked the table with some columns.
type replica struct {
	*captureRig
	check func(context.Context)
	stop  func()
}

func startReplica(t *testing.T, target, columns string) replica {
	t.Helper()
	r := newCaptureRig(t, dbtest.Open(t, target))
	r.track("points", feed.Table{Type: "point", Columns: strings.Split(columns, ",")})
	ctx, cancel := context.WithCancel(t.Context())
	var sharing sync.WaitGroup
	sharing.Go(func() { feed.ShareRequests(ctx, r.feed) })
	stop := func() { cancel(); sharing.Wait() }
	t.Cleanup(stop)
	return replica{r, feed.TrackChecker(r.feed), stop}
}

func (r replica) expectColumns(want string) {
	r.Helper()
	if got := strings.Join(r.tracking().Columns, ","); got != want {
		r.Fatalf("the published columns are %s, want %s", got, want)
	}
}

func TestNewerDefinitionHoldsWhileAReplicaAsksForIt(t *testing.T) {
	t.Parallel()
	dbtest.EachURL(t, func(t *testing.T, target string) {
		status := newCaptureRig(t, dbtest.Open(t, target))
		status.exec(`create table points (id int primary key, x int, y int)`)
		startReplica(t, target, "id,x").stop()
		newer := startReplica(t, target, "id,x,y")

		// The older one may start before the newer has said that it runs, and is then overruled.
		older := startReplica(t, target, "id,x")
		testkit.Eventually(t, "the newer definition, and both reports", func() bool {
			newer.check(t.Context())
			return strings.Contains(status.tracking().Disagreement, `["id" "x" "y"] holds`)
		})
		older.stop()
		if d := status.tracking().Disagreement; d != "" {
			t.Errorf("with one replica left: %s", d)
		}

		generation := status.tracking().Generation
		older = startReplica(t, target, "id,x")
		for range 3 {
			older.check(t.Context())
			older.expectColumns("id,x,y")
		}
		if got := older.tracking(); got.Generation != generation || got.Disagreement == "" || !older.hasLogged("newer definition") {
			t.Errorf("after the older replica's restart, the type is %+v", got)
		}

		newer.stop()
		older.check(t.Context())
		older.expectColumns("id,x,y")
		older.check(t.Context())
		older.expectColumns("id,x")

		newer = startReplica(t, target, "id,x,y")
		newer.expectColumns("id,x,y")
		newer.stop()
		older.stop()
		startReplica(t, target, "id,x").expectColumns("id,x")
	})
}

func TestRunningReplicaUndoesNoCommand(t *testing.T) {
	t.Parallel()
	dbtest.EachURL(t, func(t *testing.T, target string) {
		command := newCaptureRig(t, dbtest.Open(t, target))
		command.exec(`create table points (id int primary key, x int, y int)`)
		running := startReplica(t, target, "id,x,y")
		command.track("points", feed.Table{Type: "point", Columns: []string{"id"}})
		for range 3 {
			running.check(t.Context())
		}
		running.expectColumns("id")
		command.ok(command.feed.Untrack(t.Context(), "point"))
		running.check(t.Context())
		if all, err := command.feed.Tracked(t.Context()); len(all) > 0 || err != nil {
			t.Errorf("after Untrack: %v, %v", all, err)
		}
	})
}

package acceptance

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/migrations"
	outfeedv1 "github.com/outfeed/outfeed/proto/outfeed/v1"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/testkit"
)

// releasedCheck is how often a released replica checks and refits its triggers, with room to spare.
const releasedCheck = 5500 * time.Millisecond

const userColumns = "(id integer primary key, name text, visits integer)"

func rollEach(t *testing.T, library service) {
	t.Parallel()
	plain := []string{"create table users " + userColumns}
	partitioned := []string{
		plain[0] + " partition by range (id)",
		"create table users_low partition of users for values from (0) to (1000000)",
	}
	const newPartition = "create table users_high partition of users for values from (1000000) to (2000000)"
	// They mostly wait, so they all run at once, however few parallel tests the machine allows.
	var cases sync.WaitGroup
	cases.Go(func() { t.Run("sqlite", func(t *testing.T) { roll(t, library, dbtest.SQLitePath(t), plain, "") }) })
	cases.Go(func() { t.Run("postgres", func(t *testing.T) { roll(t, library, dbtest.PostgresURL(t), plain, "") }) })
	cases.Go(func() {
		t.Run("postgres with a new partition", func(t *testing.T) { roll(t, library, dbtest.PostgresURL(t), partitioned, newPartition) })
	})
	cases.Wait()
}

// roll replaces a released replica with one of this checkout, under writers and beside a released host. refit, if any, is a statement
// to which both versions want to fit their triggers.
func roll(t *testing.T, library service, database string, tables []string, refit string) {
	db := dbtest.Open(t, database)
	dbtest.Exec(t, db, tables...)
	dbtest.Exec(t, db, "create table user_copies "+userColumns, "insert into users values (0, 'Ada', 0)")
	arguments := func(ingest string) []string {
		return []string{"--db", database, "--config", testkit.WriteFile(t, "outfeed.yaml", `
track: [{ type: user, table: users, columns: [id, name, visits] }]
sources: [{ id: ingest, kind: grpc, config: { bind: "`+ingest+`" } }]
sinks: [{ id: copy, kind: mirror, from: { types: [user] }, config: { table: user_copies } }]`)}
	}
	oldIngest := testkit.FreeAddr(t)
	old := serveReleased(t, arguments(oldIngest)...)
	// A host's pool caches prepared statements, which the binary's does not.
	hostAddr := testkit.FreeAddr(t)
	library.start(t, "produce", database, hostAddr).WaitFor("ready")
	var followers []*testkit.Process
	for _, addr := range []string{old.addr, hostAddr} {
		followers = append(followers, testkit.Start(t, testkit.ReleasedCommand(t, "tail", "--json", "--after", "0", "--addr", addr)))
	}
	awaitMirror(t, db, 0)
	// No event will mend this, as none mends a value that the release copied inexactly.
	dbtest.Exec(t, db, "update user_copies set name = 'inexact' where id = 0")

	w := startTraffic(t, db, oldIngest)
	testkit.Eventually(t, "some writes", func() bool { return w.users.Load() >= 5 })
	handedOut := []*outfeedv1.SubscribeResponse{cursorAtHead(t, old.addr)}

	current := serve(t, arguments(testkit.FreeAddr(t))...)
	testkit.Eventually(t, "the new sink to migrate its tables", func() bool {
		script, err := migrations.Consumer.Pending(t.Context(), db, "")
		return err == nil && script == ""
	})
	if refit != "" {
		dbtest.Exec(t, db, refit)
		time.Sleep(2 * releasedCheck) // the released replica may fit its own triggers first
	}
	installed, before := installedTriggers(t, db), w.users.Load()
	for began := time.Now(); time.Since(began) < 2*releasedCheck; time.Sleep(250 * time.Millisecond) {
		equal(t, "the triggers and definitions, while both versions run", installedTriggers(t, db), installed)
	}
	if w.users.Load() == before {
		t.Fatal("the writers stood still while both versions ran")
	}
	handedOut = append(handedOut, cursorAtHead(t, old.addr))
	// A client behind a load balancer also goes from the new replica to the released one.
	resumes(t, old.addr, cursorAtHead(t, current.addr))

	want := w.stop()
	awaitMirror(t, db, 1)
	served := replayAll(t, current.addr)
	for _, follower := range followers {
		testkit.Eventually(t, "the released client to catch up", func() bool { return strings.Count(follower.Stdout(), "\n") >= len(served) })
		equal(t, "what the released client got from the released replica", jsonLines[replayed](t, follower.Stdout()), served)
	}
	equal(t, "the released replica's exit code", old.Stop(), 0)

	// The new replica takes the mirror over, at the checkpoint that the released one wrote, and compares all rows once.
	dbtest.Exec(t, db, "delete from users where id = 1")
	awaitMirror(t, db, 0)
	var got []string
	for _, e := range replayAll(t, current.addr) {
		got = append(got, e.String())
	}
	want = append(want, "user 0 snapshot", "user 1 deleted")
	equal(t, "the events that nothing wrote", without(got, want), nil)
	equal(t, "the writes that have no event", without(want, got), nil)
	for _, at := range handedOut {
		resumes(t, current.addr, at)
	}
}

func replayAll(t *testing.T, addr string) []replayed {
	return jsonLines[replayed](t, run(t, testkit.Command(t, "replay", "--json", "--addr", addr)))
}

// without removes from all one item for each in some.
func without(all, some []string) []string {
	count := map[string]int{}
	for _, item := range some {
		count[item]++
	}
	var rest []string
	for _, item := range all {
		count[item]--
		if count[item] < 0 {
			rest = append(rest, item)
		}
	}
	return rest
}

func cursorAtHead(t *testing.T, addr string) *outfeedv1.SubscribeResponse {
	t.Helper()
	first, err := firstResponse(t, addr, &outfeedv1.SubscribeRequest{Start: &outfeedv1.SubscribeRequest_FromNow{FromNow: true}})
	must(t, err)
	return first
}

func resumes(t *testing.T, addr string, at *outfeedv1.SubscribeResponse) {
	t.Helper()
	first, err := firstResponse(t, addr, &outfeedv1.SubscribeRequest{Start: &outfeedv1.SubscribeRequest_Cursor{Cursor: at.GetCursor()}})
	must(t, err)
	equal(t, "where the other version's cursor resumes", first.GetPosition(), at.GetPosition())
}

func column(t *testing.T, db *gorm.DB, query string) (values []string) {
	t.Helper()
	must(t, db.Raw(query).Scan(&values).Error)
	return values
}

// awaitMirror waits until the rows from an id on are equal.
func awaitMirror(t *testing.T, db *gorm.DB, fromID int) {
	t.Helper()
	rows := func(table string) []string {
		return column(t, db, fmt.Sprintf("select id || ' ' || name || ' ' || visits from %s where id >= %d order by id", table, fromID))
	}
	testkit.Eventually(t, "the mirror to catch up", func() bool { return slices.Equal(rows("users"), rows("user_copies")) })
}

// installedTriggers changes whenever a trigger, its function or a definition is written, even with the same text.
func installedTriggers(t *testing.T, db *gorm.DB) []string {
	if db.Name() == "sqlite" {
		return column(t, db, `select 'schema ' || schema_version from pragma_schema_version
			union all select 'definitions ' || tracks from outfeed_feed`)
	}
	return column(t, db, `select concat_ws(' ', t.tgrelid::regclass, t.tgname, t.xmin, f.xmin) from pg_trigger t join pg_proc f on f.oid = t.tgfoid
		union all select 'definitions ' || tracks from outfeed.feed order by 1`)
}

// traffic writes to the tracked table, and publishes through the released replica, which appends.
type traffic struct {
	users atomic.Int64
	// stop returns the events that are owed, each as "type id event".
	stop func() []string
}

func startTraffic(t *testing.T, db *gorm.DB, ingest string) *traffic {
	w := &traffic{}
	publish := testkit.ReleasedCommand(t, "publish", "--addr", ingest, "--stream", "meter", "--attr", "event_type=read", "--attr-from", "entity_id=id")
	lines, err := publish.StdinPipe()
	must(t, err)
	publisher := testkit.Start(t, publish)

	ctx, cancel := context.WithCancel(t.Context())
	var writers sync.WaitGroup
	t.Cleanup(writers.Wait)
	for range 3 {
		writers.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
				if err := writeUser(db, lines, w.users.Add(1)); err != nil {
					t.Errorf("a writer: %v", err)
					return
				}
			}
		})
	}
	w.stop = func() (owed []string) {
		cancel()
		writers.Wait()
		must(t, lines.Close())
		publisher.Output()
		for id := int64(1); id <= w.users.Load(); id++ {
			owed = append(owed, fmt.Sprintf("user %d created", id), fmt.Sprintf("user %d updated", id), fmt.Sprintf("meter %d read", id))
		}
		return owed
	}
	return w
}

func writeUser(db *gorm.DB, lines io.Writer, id int64) error {
	if _, err := fmt.Fprintf(lines, `{"id": "%d"}`+"\n", id); err != nil {
		return err
	}
	return db.Transaction(func(tx *gorm.DB) error {
		if err := tx.Exec("insert into users values (?, 'Zoë', 0)", id).Error; err != nil {
			return err
		}
		return tx.Exec("update users set visits = 1 where id = ?", id).Error
	})
}

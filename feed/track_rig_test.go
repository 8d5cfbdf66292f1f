package feed_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/feed/feedtest"
	"github.com/outfeed/outfeed/state"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/testkit"
)

// captureRig is a feed with what tests of tracking need around it.
type captureRig struct {
	*testing.T
	db       *gorm.DB
	feed     *feed.Feed
	recorder *feedtest.Recorder
	postgres bool

	logMu  sync.Mutex
	logged bytes.Buffer
}

func newCaptureRig(t *testing.T, db *gorm.DB) *captureRig { return captureRigInSchema(t, db, "") }

func captureRigInSchema(t *testing.T, db *gorm.DB, schema string) *captureRig {
	t.Helper()
	r := &captureRig{T: t, db: db, postgres: db.Name() == "postgres"}
	var err error
	r.feed, err = feed.Open(t.Context(), db, feed.Config{Schema: schema, Logger: slog.New(slog.NewTextHandler(r, nil))})
	r.ok(err)
	r.recorder = feedtest.Record(t, r.feed)
	return r
}

func captureOnEach(t *testing.T, test func(r *captureRig)) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) { test(newCaptureRig(t, db)) })
}

func captureOnPostgres(t *testing.T) (r *captureRig, url string) {
	t.Parallel()
	url = dbtest.PostgresURL(t)
	return newCaptureRig(t, dbtest.Open(t, url)), url
}

func captureOnSQLite(t *testing.T) (r *captureRig, path string) {
	t.Parallel()
	path = dbtest.SQLitePath(t)
	return newCaptureRig(t, dbtest.Open(t, path)), path
}

func (r *captureRig) Write(line []byte) (int, error) {
	r.logMu.Lock()
	defer r.logMu.Unlock()
	return r.logged.Write(line)
}

func (r *captureRig) hasLogged(text string) bool {
	r.logMu.Lock()
	defer r.logMu.Unlock()
	return strings.Contains(r.logged.String(), text)
}

func (r *captureRig) ok(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *captureRig) pick(postgres, sqlite string) string {
	if r.postgres {
		return postgres
	}
	return sqlite
}

func (r *captureRig) exec(statements ...string) {
	r.Helper()
	dbtest.Exec(r, r.db, statements...)
}

func (r *captureRig) track(model any, t feed.Table) {
	r.Helper()
	r.ok(r.feed.Track(r.Context(), model, t))
}

// run runs the feed until the test ends.
func (r *captureRig) run() {
	ctx, cancel := context.WithCancel(r.Context())
	var running sync.WaitGroup
	running.Go(func() { _ = r.feed.Run(ctx) })
	r.Cleanup(func() { cancel(); running.Wait() })
}

const createItems = `create table items (id bigint primary key, org text, name text, secret text, removed timestamp)`

func itemsTable() feed.Table {
	return feed.Table{Type: "item", Columns: []string{"id", "name"}, Tenant: "org", SoftDelete: "removed"}
}

func (r *captureRig) trackItems() {
	r.Helper()
	r.exec(createItems)
	r.track("items", itemsTable())
}

// fillItems inserts the ids from 1 to n, in three tenants.
func (r *captureRig) fillItems(n int) {
	r.Helper()
	r.exec(fmt.Sprintf(`insert into items (id, org, name)
		with recursive n (i) as (select 1 union all select i + 1 from n where i < %d) select i, 'org' || (i %% 3), 'name' || i from n`, n))
}

func eventLine(e feed.Event) string {
	return strings.TrimSuffix(e.Type+" "+e.EntityID+"@"+e.TenantID, "@")
}

// expect checks the events since the last call, each as "type id@tenant", and returns them.
func (r *captureRig) expect(want ...string) []feed.Event {
	r.Helper()
	events := r.recorder.Events()
	got := make([]string, len(events))
	for i, e := range events {
		got[i] = eventLine(e)
	}
	if !slices.Equal(got, want) {
		r.Fatalf("events:\n got %.100q\nwant %.100q", got, want)
	}
	return events
}

// do runs a statement and checks its events.
func (r *captureRig) do(statement string, want ...string) []feed.Event {
	r.Helper()
	r.exec(statement)
	return r.expect(want...)
}

// states returns each event's state as JSON, "gone", "none", "too large" or "unreadable".
func (r *captureRig) states(events ...feed.Event) []string {
	r.Helper()
	states, err := r.feed.States(r.Context(), events)
	r.ok(err)
	texts := make([]string, len(states))
	for i, s := range states {
		texts[i] = string(s.JSON) + map[state.Status]string{state.Gone: "gone", state.None: "none", state.TooLarge: "too large", state.Unreadable: "unreadable"}[s.Status]
	}
	return texts
}

func (r *captureRig) expectStates(events []feed.Event, want ...string) {
	r.Helper()
	if got := r.states(events...); !slices.Equal(got, want) {
		r.Fatalf("states:\n got %.400q\nwant %.400q", got, want)
	}
}

func (r *captureRig) tracking() feed.Tracking {
	r.Helper()
	all, err := r.feed.Tracked(r.Context())
	r.ok(err)
	if len(all) != 1 {
		r.Fatalf("%d types are tracked, want 1", len(all))
	}
	return all[0]
}

func (r *captureRig) expectProblem(want string) {
	r.Helper()
	if got := r.tracking().Problem; !strings.Contains(got, want) || want == "" && got != "" {
		r.Fatalf("the problem is %q, want %q", got, want)
	}
}

func (r *captureRig) backfill(entityType string) {
	r.Helper()
	r.ok(r.feed.Backfill(r.Context(), entityType, nil))
}

func (r *captureRig) awaitBackfill() {
	r.Helper()
	testkit.Eventually(r, "the backfill", func() bool { return r.tracking().Backfill.Status == feed.BackfillFinished })
}

// entities reads all pages.
func (r *captureRig) entities(q feed.EntityQuery) (all []feed.Entity, pages int) {
	r.Helper()
	for {
		page, err := r.feed.Entities(r.Context(), q)
		r.ok(err)
		all, pages = append(all, page.Entities...), pages+1
		if q.PageToken = page.NextPageToken; q.PageToken == "" {
			return all, pages
		}
	}
}

// expectHistoryLeadsToTable replays a type with history from the start, as a consumer that trusts the
// payloads would, and compares the result with the table.
func (r *captureRig) expectHistoryLeadsToTable(entityType string) {
	r.Helper()
	replayed, rows := map[string]string{}, map[string]string{}
	var last int64
	r.ok(r.feed.Subscribe(r.Context(), feed.Subscription{UntilHead: true}, func(b feed.Batch) error {
		for _, e := range b.Events {
			if last++; e.ID != last {
				return fmt.Errorf("event %d follows %d", e.ID, last-1)
			}
			if replayed[e.EntityID] = e.TenantID + string(e.Payload); e.Type == "deleted" {
				delete(replayed, e.EntityID)
			}
		}
		return nil
	}))
	entities, _ := r.entities(feed.EntityQuery{Type: entityType})
	for _, e := range entities {
		if rows[e.ID] = e.TenantID + string(e.State.JSON); rows[e.ID] != replayed[e.ID] {
			r.Fatalf("entity %s is %s, but its events lead to %q", e.ID, rows[e.ID], replayed[e.ID])
		}
	}
	if !maps.Equal(replayed, rows) {
		r.Fatalf("the events lead to %d entities, but the table has %d", len(replayed), len(rows))
	}
}

package feed_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/consumer/effectsink"
	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/state"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
	"github.com/outfeed/outfeed/tests/testkit"
)

var userOne = feed.Filter{Types: []string{"user"}, Entities: []string{"1"}}

func erase(t *testing.T, f *feed.Feed, filter feed.Filter, want int64) {
	t.Helper()
	if n, err := f.Erase(t.Context(), filter); n != want || err != nil {
		t.Fatalf("erased %d events of %+v (%v), want %d", n, filter, err, want)
	}
}

func TestErasedEventsAreMarkedAndTheirEntityIsGone(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		f := feedkit.Open(t, db, feed.Config{})
		lookalike := feed.Event{EntityType: "user", EntityID: "2", Type: "x", Metadata: map[string]string{"outfeed.erased": ""}, Erased: true}
		must(t, f.Append(db, append(secrets("user 1 x"), append(events("user 1 x"), lookalike)...)...))
		erase(t, f, userOne, 1)
		erase(t, f, userOne, 0)

		replayed, _ := replay(t, f, feed.Subscription{})
		// Each erasure has appended an event, which is marked too.
		got, err := f.Get(t.Context(), 1, 2, 3, 4, 5)
		must(t, err)
		for _, all := range [][]feed.Event{replayed, got} {
			expectIDs(t, withBodies(slices.Clone(all)), 3)
			expectIDs(t, slices.DeleteFunc(slices.Clone(all), func(e feed.Event) bool { return !e.Erased }), 1, 4, 5)
		}
		w := follow(t, f, feed.Subscription{State: true, OmitPayloads: true})
		if states := w.next().States; states[0].Status != state.Gone || states[1].Status != state.None {
			t.Errorf("the states are %+v", states)
		}
	})
}

func TestEraseRefusesAnUnknownType(t *testing.T) {
	db := dbtest.Open(t, dbtest.SQLitePath(t))
	f := feedkit.Open(t, db, feed.Config{})
	trackUsers(t, f, db)
	must(t, f.Append(db, secrets("order 1 x")...))
	_, err := f.Erase(t.Context(), feed.Filter{Types: []string{"order", "usr"}, Entities: []string{"1"}})
	if !errors.Is(err, feed.ErrInvalidRequest) || !strings.Contains(err.Error(), `"usr"`) {
		t.Errorf("got %v", err)
	}
	erase(t, f, userOne, 0) // tracked, with no events yet
	all, _ := replay(t, f, feed.Subscription{})
	expectIDs(t, withBodies(all), 1)
}

func TestEraseRefusesAnIDThatNoRowCanHave(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		f := feedkit.Open(t, db, feed.Config{})
		dbtest.Exec(t, db, `create table users (id integer primary key)`, `create table seats (id bigint, org text, primary key (id, org))`)
		must(t, f.Track(t.Context(), "users", feed.Table{Type: "user", Columns: []string{"id"}}))
		must(t, f.Track(t.Context(), "seats", feed.Table{Type: "seat", Columns: []string{"id", "org"}}))
		must(t, f.Append(db, secrets("user guest x")...))
		for id, entityType := range map[string]string{"ada@example.com": "user", "042": "user", "+42": "user", `[1, "a"]`: "seat", "1": "seat"} {
			_, err := f.Erase(t.Context(), feed.Filter{Types: []string{entityType}, Entities: []string{id}})
			if !errors.Is(err, feed.ErrInvalidRequest) || !strings.Contains(err.Error(), "no row can") {
				t.Errorf("%s: got %v", id, err)
			}
		}
		all, _ := replay(t, f, feed.Subscription{})
		expectIDs(t, all, 1)
		erase(t, f, feed.Filter{Types: []string{"user"}, Entities: []string{"guest", "-42"}}, 1)
		erase(t, f, feed.Filter{Types: []string{"user", "seat"}, Entities: []string{"42", `[1,"a b"]`}}, 0)
	})
}

func TestEraseReachesEveryTypeOfATable(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		f := feedkit.Open(t, db, feed.Config{})
		for _, name := range []string{"users", "shops"} {
			dbtest.Exec(t, db, `create table `+name+` (id bigint primary key, org text, region text)`)
		}
		for name, tenant := range map[string]string{"user": "org", "member": "org", "profile": "", "resident": "region"} {
			must(t, f.Track(t.Context(), "users", feed.Table{Type: name, Columns: []string{"id"}, Tenant: tenant, History: true}))
		}
		must(t, f.Track(t.Context(), "shops", feed.Table{Type: "shop", Columns: []string{"id"}, History: true}))
		dbtest.Exec(t, db, `insert into users values (1, 'a', 'x'), (2, 'b', 'y'), (3, 'c', 'b')`, `insert into shops (id) values (1), (2)`)
		must(t, f.Append(db, secrets("user 2 placed", "user 3 placed")...))

		erase(t, f, userOne, 4)
		erase(t, f, feed.Filter{Types: []string{"user"}, Tenants: []string{"b"}}, 5)
		all, _ := replay(t, f, feed.Subscription{})
		var left []string
		for _, e := range withBodies(all) {
			left = append(left, e.EntityType+e.EntityID)
		}
		slices.Sort(left)
		if want := []string{"member3", "profile3", "resident3", "shop1", "shop2", "user3", "user3"}; !slices.Equal(left, want) {
			t.Errorf("payloads are left in %q, want %q", left, want)
		}
	})
}

// failAll runs a consumer until each of the feed's n events is its dead letter in a schema.
func failAll(t *testing.T, f *feed.Feed, db *gorm.DB, name, schema string, n int) *consumer.Store {
	t.Helper()
	sink := effectsink.New(db, 1, func(_ context.Context, e consumer.Event) error { return fmt.Errorf("cannot take %s", e.Payload) })
	sink.Schema = schema
	letters, err := consumer.OpenStore(t.Context(), db, schema)
	must(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error, 1)
	conn := feedkit.Serve(t, f)
	config := consumer.Config{Name: name, DeadLetterAfter: 1, Heartbeat: 50 * time.Millisecond, Logger: slog.New(slog.DiscardHandler)}
	go func() { done <- consumer.Run(ctx, conn, config, sink) }()
	defer func() { cancel(); must(t, <-done) }()
	testkit.Eventually(t, "the dead letters", func() bool {
		c, err := letters.Load(t.Context(), name)
		must(t, err)
		return c.ID == int64(n)
	})
	return letters
}

func TestEraseReachesDeadLettersOfThisFeed(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		f := feedkit.Open(t, db, feed.Config{})
		must(t, f.Append(db, secrets("user 1 x", "user 2 x", "order 1 x")...))
		elsewhere := dbtest.Open(t, dbtest.SQLitePath(t))
		remote := feedkit.Open(t, elsewhere, feed.Config{})
		must(t, remote.Append(elsewhere, secrets("user 1 x")...))
		stores := map[string]*consumer.Store{
			"beside":  failAll(t, f, db, "beside", "", 3),
			"apart":   failAll(t, f, db, "apart", "billing", 3),
			"foreign": failAll(t, remote, db, "foreign", "", 1),
		}
		hosts := map[string]string{"postgres": "dead_letters", "sqlite": "mail_dead_letters"}[db.Name()]
		dbtest.Exec(t, db, `create table `+hosts+` (failed_at text)`)

		erase(t, f, userOne, 1)
		for name, want := range map[string][]bool{"beside": {true, false, false}, "apart": {true, false, false}, "foreign": {false}} {
			letters, err := stores[name].DeadLetters(t.Context(), name, 0, 10)
			must(t, err)
			if len(letters) != len(want) {
				t.Fatalf("%s has %d letters", name, len(letters))
			}
			for i, l := range letters {
				kept := strings.Contains(fmt.Sprint(string(l.Event.Payload), l.Event.Metadata, l.Error), "secret")
				if kept == want[i] || l.Event.Erased != want[i] {
					t.Errorf("%s: letter %d is %+v", name, l.Event.ID, l)
				}
			}
		}
	})
}

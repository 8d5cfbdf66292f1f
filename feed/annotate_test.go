package feed_test

import (
	"database/sql"
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
)

type annotation = map[string]string

// expectMetadata compares each event's entity and metadata.
func expectMetadata(t *testing.T, events []feed.Event, want ...string) {
	t.Helper()
	var got []string
	for _, e := range events {
		line := e.EntityID
		for _, key := range slices.Sorted(maps.Keys(e.Metadata)) {
			line += " " + key + "=" + e.Metadata[key]
		}
		got = append(got, line)
	}
	if !slices.Equal(got, want) {
		t.Fatalf("got %.200q, want %q", got, want)
	}
}

// withTasks opens a feed on a single connection, and tracks the table tasks.
func withTasks(t *testing.T, db *gorm.DB, config feed.Config) *feed.Feed {
	pool, err := db.DB()
	must(t, err)
	pool.SetMaxOpenConns(1)
	dbtest.Exec(t, db, "create table tasks (id text primary key)")
	f := feedkit.Open(t, db, config)
	must(t, f.Track(t.Context(), "tasks", feed.Table{Type: "task", Columns: []string{"id"}, NoBackfill: true}))
	return f
}

func addTask(db *gorm.DB, id string) error { return db.Exec("insert into tasks values (?)", id).Error }

func TestAnAnnotationReachesTheRestOfItsTransactionAndNoFurther(t *testing.T) {
	t.Parallel()
	errUndo := errors.New("undo")
	test := func(t *testing.T, db *gorm.DB) {
		f := withTasks(t, db, feed.Config{Schema: "elsewhere"})
		must(t, f.Transaction(db, func(tx *gorm.DB) error {
			must(t, addTask(tx, "before"))
			must(t, f.Annotate(tx.WithContext(t.Context()), annotation{"actor": `é'"\`, "request": "1"}))
			must(t, addTask(tx, "captured"))
			own := note("appended")
			own.Metadata = annotation{"request": "own", "more": "x"}
			must(t, f.Append(tx, own))
			_ = tx.Transaction(func(savepoint *gorm.DB) error {
				must(t, f.Annotate(savepoint, annotation{"undone": "yes"}))
				return errUndo
			})
			must(t, f.Annotate(tx, annotation{"actor": "u8"}))
			must(t, addTask(tx, "later"))
			return f.Annotate(tx, annotation{"last": "of none"})
		}))
		must(t, addTask(db, "next"))
		_ = f.Transaction(db, func(tx *gorm.DB) error {
			must(t, f.Annotate(tx, annotation{"undone": "yes"}))
			return errUndo
		})
		must(t, f.TransactionSQL(t.Context(), func(tx *sql.Tx) error {
			must(t, f.AnnotateSQL(t.Context(), tx, annotation{"fresh": "yes"}))
			return f.AppendSQL(t.Context(), tx, note("another"))
		}))
		status, err := f.Status(t.Context())
		must(t, err)
		if status.Head+status.Waiting.Count != 6 {
			t.Errorf("%d events have ids and %d wait; want 6 in all", status.Head, status.Waiting.Count)
		}

		events, _ := replay(t, f, feed.Subscription{})
		expectMetadata(t, events, "before", `captured actor=é'"\ request=1`, `appended actor=é'"\ more=x request=own`,
			"later actor=u8 request=1", "next", "another fresh=yes")
		expectGroups(t, events, "before in 1", "captured in 1", "appended in 1", "later in 1", "next in 5", "another in 6")
		expectIDs(t, events, 1, 2, 3, 4, 5, 6)
	}
	dbtest.Each(t, test)
	t.Run("pgbouncer", func(t *testing.T) { test(t, dbtest.Open(t, dbtest.PgBouncer(t, dbtest.PostgresURL(t)))) })
}

func TestABadAnnotationIsRefusedAndTheTransactionGoesOn(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		f := withTasks(t, db, feed.Config{})
		if err := f.Annotate(db, annotation{"a": "b"}); err == nil || !strings.Contains(err.Error(), "without a transaction") {
			t.Errorf("without a transaction: %v", err)
		}
		err := db.Transaction(func(tx *gorm.DB) error { return f.Annotate(tx, annotation{"a": "b"}) })
		if onSQLite := db.Name() == "sqlite"; (err != nil) != onSQLite || onSQLite && !strings.Contains(err.Error(), "Feed.Transaction") {
			t.Errorf("in the host's own transaction: %v", err)
		}
		half := strings.Repeat("x", 40_000)
		must(t, f.Transaction(db, func(tx *gorm.DB) error {
			must(t, f.Annotate(tx, annotation{"first": half}))
			for message, bad := range map[string]annotation{
				"a key of the annotation is not valid UTF-8": {"\xff": ""},
				`contains NUL (key "actor")`:                 {"actor": "\x00"},
				"the annotation has 80015 bytes":             {"a": half, "b": half},
				"the limit is 65536":                         {"second": half},
			} {
				err := f.Annotate(tx, bad)
				if !errors.Is(err, feed.ErrInvalidEvent) || !strings.Contains(err.Error(), message) {
					t.Errorf("got %v, want %s", err, message)
				}
			}
			must(t, f.Annotate(tx, annotation{"first": "short"}))
			return addTask(tx, "1")
		}))
		events, _ := replay(t, f, feed.Subscription{})
		expectMetadata(t, events, "1 first=short")
	})
}

func TestAnnotatingInSQL(t *testing.T) {
	t.Parallel()
	url := dbtest.PostgresURL(t)
	db := dbtest.Open(t, url)
	f := withTasks(t, db, feed.Config{})
	dbtest.Psql(t, url, `
		select outfeed.annotate('{"alone": "outside a transaction"}');
		begin;
		select outfeed.annotate('{"user": 7, "price": 1.50, "admin": true}');
		insert into tasks values ('captured');
		select outfeed.append('note', 'appended', 'made', metadata => '{"user": 9007199254740993, "seen": false}');
		insert into outfeed.pending (entity_type, entity_id, event_type, metadata) values ('note', 'empty', 'made', '{ }'), ('note', 'broken', 'made', 'no JSON');
		commit;
		insert into tasks values ('next');`)
	events, _ := replay(t, f, feed.Subscription{})
	expectMetadata(t, events, "captured admin=true price=1.50 user=7", "appended admin=true price=1.50 seen=false user=9007199254740993",
		"empty admin=true price=1.50 user=7", "broken outfeed.raw=no JSON", "next")

	for argument, message := range map[string]string{
		`'["u7"]'`:               "the annotation must be a JSON object, not a JSON array",
		`null`:                   "the annotation must be a JSON object, not null",
		`'{"actor": {"id": 7}}'`: `key "actor" of the annotation has a JSON object`,
		`jsonb_build_object('a', repeat('x', 65536))`: "the annotations have 65545 bytes; the limit is 65536",
	} {
		err := db.Exec("select outfeed.annotate(" + argument + ")").Error
		if err == nil || !strings.Contains(err.Error(), message) {
			t.Errorf("annotate(%s): got %v, want %s", argument, err, message)
		}
	}
}

func TestSerializableWritersThatAnnotateBothCommit(t *testing.T) {
	t.Parallel()
	db := dbtest.Open(t, dbtest.WithParam(t, dbtest.PostgresURL(t), "default_transaction_isolation", "serializable"))
	f := feedkit.Open(t, db, feed.Config{})
	a, b := begin(t, db), begin(t, db)
	for _, key := range []string{"first", "second"} {
		must(t, f.Annotate(a, annotation{key: "a"}))
		must(t, f.Annotate(b, annotation{key: "b"}))
	}
	must(t, errors.Join(f.Append(a, note("a")), f.Append(b, note("b")), a.Commit().Error, b.Commit().Error))
	events, _ := replay(t, f, feed.Subscription{})
	expectMetadata(t, events, "a first=a second=a", "b first=b second=b")
}

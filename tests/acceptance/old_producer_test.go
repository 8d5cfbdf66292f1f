package acceptance

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/consumer/gormsink"
	"github.com/outfeed/outfeed/consumer/mirror"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/testkit"
)

// A released producer ignores the fields of a request that it does not know. So each reader must either
// be right without them, or say that the producer needs an upgrade.
func TestReadersOfAReleasedProducer(t *testing.T) {
	t.Parallel()
	database := dbtest.SQLitePath(t)
	db := dbtest.Open(t, database)
	dbtest.Exec(t, db, "create table users (id integer primary key, name text)", "create table codes (code text primary key)")
	addr := serveReleased(t, "--db", database, "--track", "users:backfill=false", "--track", "codes:backfill=false").addr
	dbtest.Exec(t, db, "insert into users values (1, 'Ada'), (2, 'Zoë'), (3, 'Grace')", "update users set name = 'Edsger' where id = 3",
		"insert into codes values ('42')", "delete from codes",
		`insert into outfeed_pending (entity_type, entity_id, event_type, content_type, payload) values ('note', '1', 'written', 'application/json', '{"id":1,"name":"x"}')`)
	const head = 7
	conn := dialFeed(t, addr)

	for _, shards := range []int{1, 3} {
		t.Run(fmt.Sprintf("a consumer with %d shards", shards), func(t *testing.T) {
			copies := dbtest.Open(t, dbtest.SQLitePath(t))
			dbtest.Exec(t, copies, "create table notes (id integer, transaction_id integer)")
			sink := gormsink.New(copies, func(tx *gorm.DB, e consumer.Event) error {
				return tx.Exec("insert into notes values (?, ?)", e.ID, e.TransactionID).Error
			})
			stop := startConsumer(t, conn, consumer.Config{Name: "reader", Shards: shards, State: true}, sink)
			testkit.Eventually(t, "every event", func() bool { return count(t, copies, "notes") >= head })
			stop()
			equal(t, "the events", column(t, copies, "select id || '/' || transaction_id from notes order by id"),
				strings.Fields("1/1 2/2 3/3 4/4 5/5 6/6 7/7"))
			store, err := consumer.OpenStore(t.Context(), copies, "")
			must(t, err)
			position, err := consumer.Position(t.Context(), conn)
			must(t, err)
			equal(t, "the position", position, head)
			must(t, store.Wait(t.Context(), conn, "reader", position))
		})
	}

	for name, config := range map[string]consumer.Config{
		"a filter on changed columns": {Changed: []string{"name"}},
		"a key that may be text":      {Keys: true, Types: []string{"codes"}},
	} {
		t.Run(name, func(t *testing.T) {
			sink := gormsink.New(dbtest.Open(t, dbtest.SQLitePath(t)), func(_ *gorm.DB, e consumer.Event) error {
				t.Errorf("the handler got %s %s %s, with the key %s", e.EntityType, e.EntityID, e.Type, e.State.Key)
				return nil
			})
			asksForUpgrade(t, refusal(t, conn, config, sink))
		})
	}

	for _, config := range []mirror.Config{{}, {Type: "users", Table: "copies"}, {Type: "note", Table: "copies"}} {
		t.Run(fmt.Sprintf("a mirror of %q", config.Type), func(t *testing.T) {
			copies := dbtest.Open(t, dbtest.SQLitePath(t))
			dbtest.Exec(t, copies, "create table copies (id integer primary key, name text)", "insert into copies values (9, 'kept')")
			asksForUpgrade(t, refusal(t, conn, consumer.Config{}, mirror.New(copies, conn, config)))
			equal(t, "the table", column(t, copies, "select name from copies"), []string{"kept"})
		})
	}

	t.Run("commands", func(t *testing.T) {
		equal(t, "the events replayed", len(replayAll(t, addr)), head)
		if state := run(t, testkit.Command(t, "get", "--addr", addr, "3")); !strings.Contains(state, `"Edsger"`) {
			t.Errorf("the state is %s", state)
		}
		refused := testkit.Outfeed(t, "mirror", "--addr", addr, "--db", dbtest.SQLitePath(t))
		equal(t, "the exit code of mirror", refused.Wait(), 1)
		asksForUpgrade(t, refused.Stderr())
		waiting := testkit.Outfeed(t, "replay", "--addr", addr, "--changed", "name", "--json")
		waiting.WaitFor("upgrade the producer")
		equal(t, "the events with a changed name", waiting.Stdout(), "")
	})
}

// refusal runs a consumer until it has caught up, ended or lost its stream, and returns the error's text.
func refusal(t *testing.T, conn *consumer.Conn, config consumer.Config, sink consumer.Sink) string {
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
	defer cancel()
	var outage error
	config.Name = "reader"
	config.Logger = slog.New(slog.NewTextHandler(t.Output(), nil))
	config.Observe = func(s consumer.Status) {
		if ctx.Err() == nil && (s.ConnErr != nil || s.Checkpoint >= s.Head && s.Head > 0) {
			outage = s.ConnErr
			cancel()
		}
	}
	if err := consumer.Run(ctx, conn, config, sink); err != nil {
		return err.Error()
	}
	return fmt.Sprint(outage)
}

func asksForUpgrade(t *testing.T, text string) {
	t.Helper()
	if !strings.Contains(text, "upgrade the producer") {
		t.Errorf("the refusal is %q; it should ask to upgrade the producer", text)
	}
}

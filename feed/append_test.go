package feed_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/jackc/pgx/v5"
	"gorm.io/gorm"

	"github.com/outfeed/outfeed/feed"
	"github.com/outfeed/outfeed/feed/feedtest"
	"github.com/outfeed/outfeed/tests/dbtest"
	"github.com/outfeed/outfeed/tests/feedkit"
)

func paid(id string) feed.Event { return feed.Event{EntityType: "order", EntityID: id, Type: "paid"} }

func TestAppendJoinsTheCallersTransaction(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		f := feedkit.Open(t, db, feed.Config{})
		published := feedtest.Record(t, f)
		undo := errors.New("undo")
		must(t, db.Session(&gorm.Session{PrepareStmt: true}).Transaction(func(tx *gorm.DB) error {
			_ = tx.Transaction(func(nested *gorm.DB) error { return errors.Join(f.Append(nested, paid("nested")), undo) })
			return f.Append(tx, paid("1"), feed.Event{EntityType: "order", EntityID: "2", Type: "paid", TenantID: "acme"})
		}))
		_ = db.Transaction(func(tx *gorm.DB) error { return errors.Join(f.Append(tx, paid("failed")), undo) })
		must(t, f.Append(db.Session(&gorm.Session{DryRun: true}), paid("dry run")))
		published.Expect("order 1 paid", "order 2 paid @acme")

		pool, err := db.DB()
		must(t, err)
		for _, commit := range []bool{false, true} {
			tx, err := pool.BeginTx(t.Context(), nil)
			must(t, err)
			must(t, f.AppendSQL(t.Context(), tx, paid("3"), paid("4"), paid("5")))
			if commit {
				must(t, tx.Commit())
			}
			_ = tx.Rollback()
		}
		published.Expect("order 3 paid", "order 4 paid", "order 5 paid")
	})
}

func TestAppendWithoutTransactionIsAtomic(t *testing.T) {
	db := dbtest.Open(t, dbtest.PostgresURL(t))
	f := feedkit.Open(t, db, feed.Config{})
	published := feedtest.Record(t, f)
	dbtest.Exec(t, db, "alter table outfeed.pending add check (entity_id <> '3')") // fails the second statement
	large := paid("1")
	large.Payload = make([]byte, 2<<20)
	if f.Append(db, append(slices.Repeat([]feed.Event{large}, 8), paid("3"))...) == nil {
		t.Error("the append succeeded")
	}
	published.Expect()
}

func TestAppendPgx(t *testing.T) {
	url := dbtest.PostgresURL(t)
	f := feedkit.Open(t, dbtest.Open(t, url), feed.Config{})
	published := feedtest.Record(t, f)
	conn, err := pgx.Connect(t.Context(), url)
	must(t, err)
	defer func() { _ = conn.Close(t.Context()) }()
	full := paid("1")
	full.Payload, full.Metadata = []byte{0, 1}, map[string]string{"k": "v"}
	_ = pgx.BeginFunc(t.Context(), conn, func(tx pgx.Tx) error { return errors.Join(f.AppendPgx(t.Context(), tx, paid("0")), errors.New("undo")) })
	must(t, pgx.BeginFunc(t.Context(), conn, func(tx pgx.Tx) error { return f.AppendPgx(t.Context(), tx, full, paid("2")) }))
	if got := published.Events(); len(got) != 2 || string(got[0].Payload) != "\x00\x01" || got[0].Metadata["k"] != "v" {
		t.Errorf("got %+v", got)
	}
}

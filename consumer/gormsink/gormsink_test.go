package gormsink_test

import (
	"errors"
	"testing"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/consumer/gormsink"
	"github.com/outfeed/outfeed/tests/dbtest"
)

func TestOnlyARefusalAtCommitIsBlamed(t *testing.T) {
	t.Parallel()
	postgres, sqlite := dbtest.Open(t, dbtest.PostgresURL(t)), dbtest.Open(t, dbtest.SQLitePath(t))
	dbtest.Exec(t, postgres, "create table once (n int unique deferrable initially deferred)")
	dbtest.Exec(t, sqlite, "create table once (n int unique on conflict rollback)")
	translating := postgres.Session(&gorm.Session{})
	translating.TranslateError = true

	for _, c := range []struct {
		name      string
		db        *gorm.DB
		statement string
		blamed    bool
	}{
		{"lost connection", postgres, "select pg_terminate_backend(pg_backend_pid())", false},
		{"deferred constraint", postgres, "insert into once values (1), (1)", true},
		{"translated error", translating, "insert into once values (1), (1)", true},
		{"aborted transaction", postgres, "select 1/0", true},
		{"rollback by SQLite", sqlite, "insert into once values (1), (1)", true},
	} {
		sink := gormsink.New(c.db, func(tx *gorm.DB, _ consumer.Event) error {
			tx.Exec(c.statement)
			return nil
		})
		if _, err := sink.Open(t.Context(), "c"); err != nil {
			t.Fatal(err)
		}
		// A replay's batch has no checkpoint, so nothing comes between the handler and the commit.
		for _, to := range []consumer.Checkpoint{{ID: 1, Valid: true}, {}} {
			err := sink.Apply(t.Context(), consumer.Batch{Consumer: "c", Events: []consumer.Event{{ID: 1}}, To: to})
			if _, blamed := errors.AsType[*consumer.EventError](err); err == nil || blamed != c.blamed {
				t.Errorf("%s, to %+v: got %v; blamed is %t, want %t", c.name, to, err, blamed, c.blamed)
			}
		}
	}
}

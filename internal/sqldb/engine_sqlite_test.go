package sqldb_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"testing"

	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/tests/dbtest"
)

func TestSQLiteErrorsAreToldApartByCode(t *testing.T) {
	path := dbtest.SQLitePath(t)
	host := dbtest.Open(t, path)
	dbtest.Exec(t, host, `create table t (n integer)`,
		`create trigger misleading before insert on t begin select raise(abort, 'database is locked'); end`)
	db, err := sqldb.New(host, "")
	if err != nil {
		t.Fatal(err)
	}
	impatient, err := sql.Open("sqlite", path)
	if err != nil {
		t.Fatal(err)
	}
	defer impatient.Close()

	var busy, refusal error
	err = db.Write(t.Context(), func(tx sqldb.Querier) error {
		_, busy = impatient.ExecContext(t.Context(), `delete from t`)
		_, refusal = tx.ExecContext(t.Context(), `insert into t values (1)`)
		return nil
	})
	if err != nil || busy == nil || refusal == nil {
		t.Fatalf("got %v, %v and %v", err, busy, refusal)
	}
	for _, c := range []struct {
		err   error
		tries int
	}{{busy, 2}, {errors.Join(context.Canceled, fmt.Errorf("wrapped: %w", busy)), 2}, {refusal, 1}} {
		tries := 0
		_ = sqldb.WhileBusy(t.Context(), func() error {
			tries++
			if tries > 1 {
				return nil
			}
			return c.err
		})
		if tries != c.tries || db.Refused(c.err) != (c.tries == 1) {
			t.Errorf("%q was tried %d times, and Refused is %t", c.err, tries, db.Refused(c.err))
		}
	}
}

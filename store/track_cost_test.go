package store

import (
	"context"
	"database/sql"
	"fmt"
	"testing"

	"gorm.io/gorm"

	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/state/table"
	"github.com/outfeed/outfeed/tests/dbtest"
)

// countingQuerier counts the queries that pass through it.
type countingQuerier struct {
	sqldb.Querier
	queries int
}

func (c *countingQuerier) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	c.queries++
	return c.Querier.QueryContext(ctx, query, args...)
}

func (c *countingQuerier) QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row {
	c.queries++
	return c.Querier.QueryRowContext(ctx, query, args...)
}

func TestIdleCheckCostsTheSameForAnyNumberOfTables(t *testing.T) {
	t.Parallel()
	dbtest.Each(t, func(t *testing.T, db *gorm.DB) {
		s, err := Open(t.Context(), db, "")
		if err != nil {
			t.Fatal(err)
		}
		var counts []int
		for n := range 4 {
			name := fmt.Sprint("table", n)
			dbtest.Exec(t, db, "create table "+name+" (id int primary key)")
			if _, err := s.Install(t.Context(), Track{Type: name}, table.Definition{Name: name, Columns: []string{"id"}}, nil); err != nil {
				t.Fatal(err)
			}
			q := &countingQuerier{Querier: s.db.Pool}
			all, err := s.checkAll(t.Context(), q)
			if err != nil || len(all) != n+1 {
				t.Fatalf("the check gave %v, %v", all, err)
			}
			for _, h := range all {
				if h.upkeep {
					t.Errorf("idle type %s asks for work", h.Type)
				}
			}
			counts = append(counts, q.queries)
		}
		if counts[3] != counts[0] {
			t.Errorf("checks of 1 to 4 tables took %v queries", counts)
		}
	})
}

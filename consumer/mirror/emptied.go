package mirror

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/internal/sqldb"
)

// A table that somebody has emptied must be found before the mirror writes to it, since one row would hide that.

const (
	// lookEvery is the number of heartbeats between two looks at the tables that get no rows.
	lookEvery = 4
	// probesPerQuery is within both databases' limits on a query.
	probesPerQuery = 200
)

// occupied is an expression that is true if the table has a row. Its index spares it the pages of deleted ones.
func (t *target) occupied() string {
	return fmt.Sprintf("(select 1 from %s order by %s limit 1) is not null", t.quoted(), quotedNames(t.key))
}

// lookAround checks all tables, if that is due.
func (c *copier) lookAround(ctx context.Context) error {
	if time.Since(c.looked) < lookEvery*c.heartbeat {
		return nil
	}
	c.looked = time.Now()
	return c.checkKept(ctx, c.db.Pool, c.active())
}

// checkKept returns ErrMoved if a table has lost all of its rows, so that the next subscription fills it again.
func (c *copier) checkKept(ctx context.Context, q sqldb.Querier, tables []*copied) error {
	tables = slices.DeleteFunc(slices.Clone(tables), func(t *copied) bool { return t.layout == nil || !t.occupied })
	for some := range slices.Chunk(tables, probesPerQuery) {
		var cases []string
		for i, t := range some {
			cases = append(cases, fmt.Sprintf("when not %s then %d", t.layout.occupied(), i))
		}
		var emptied int
		err := sqldb.WhileBusy(ctx, func() error {
			return q.QueryRowContext(ctx, "select case "+strings.Join(cases, " ")+" else -1 end").Scan(&emptied)
		})
		if err != nil {
			return fmt.Errorf("looking at the mirror's tables: %w", err)
		}
		if emptied >= 0 {
			c.log.WarnContext(ctx, "a table has been emptied; filling it again", "table", some[emptied].name().String())
			return consumer.ErrMoved
		}
	}
	return nil
}

// written returns the tables that a batch may write to, and whether it may leave each without rows.
func (c *copier) written(b consumer.Batch) map[*copied]bool {
	tables := map[*copied]bool{}
	for _, response := range b.Rows {
		for _, page := range response.GetRows() {
			if t := c.tables[page.GetEntityType()]; t != nil {
				tables[t] = tables[t] || len(page.GetGoneIds()) > 0
			}
		}
	}
	for _, t := range c.tables {
		if endsCut(b) && (t.Staged || t.replacing()) {
			tables[t] = true
		}
	}
	return tables
}

// noteRows follows the writes of a batch.
func (s *step) noteRows(ctx context.Context, b consumer.Batch, written map[*copied]bool) error {
	announced := announces(b)
	for _, t := range s.tables {
		shrunk, touched := written[t]
		if t.layout == nil || t.occupied && !shrunk || !touched && !announced {
			continue
		}
		if err := s.tx.QueryRowContext(ctx, "select "+t.layout.occupied()).Scan(&t.occupied); err != nil {
			return err
		}
	}
	return nil
}

package mirror

import (
	"context"
	"fmt"

	"github.com/outfeed/outfeed/internal/sqldb"
)

// unseen marks the rows that a table had before it is given all of the producer's, until they are met. The
// marks last for one transaction.
type unseen struct {
	*target
	consumer string
}

// marks is the FROM and WHERE clauses of a statement about them.
func (u unseen) marks() string {
	return " from " + u.db.Q("outfeed.mirror_unseen") + " where consumer = " + u.db.literal(u.consumer)
}

func (u unseen) clear(ctx context.Context, tx sqldb.Querier) error {
	return sqldb.ExecAll(ctx, tx, "delete"+u.marks())
}

func (u unseen) markAll(ctx context.Context, tx sqldb.Querier) (some bool, err error) {
	marked, err := count(ctx, tx, fmt.Sprintf("insert into %s (consumer, row_key) select %s, %s from %s as t where true on conflict do nothing",
		u.db.Q("outfeed.mirror_unseen"), u.db.literal(u.consumer), u.rowKey(), u.quoted()))
	return marked > 0, err
}

func (u unseen) forget(ctx context.Context, tx sqldb.Querier, rows []row) error {
	for in := range u.inputs(u.keysOf(rows), false) {
		keys := fmt.Sprintf("select %s from %s join %s as t on %s", u.rowKey(), in.from, u.quoted(), in.sameKey())
		if _, err := tx.ExecContext(ctx, "delete"+u.marks()+" and row_key "+u.db.among(keys), in.args...); err != nil {
			return err
		}
	}
	return nil
}

// remove deletes the rows that are still marked.
func (u unseen) remove(ctx context.Context, tx sqldb.Querier) error {
	_, err := u.db.deleteMany(ctx, tx, fmt.Sprintf("delete from %s as t where %s in (select row_key%s)", u.quoted(), u.rowKey(), u.marks()))
	if err != nil {
		return fmt.Errorf("deleting from table %q: %w", u.target, err)
	}
	return u.clear(ctx, tx)
}

// keysOf returns the rows with only their keys filled.
func (t *target) keysOf(rows []row) []row {
	keys := make([]row, len(rows))
	for i, r := range rows {
		keys[i] = row{r.id, r.values, t.keyFilled}
	}
	return keys
}

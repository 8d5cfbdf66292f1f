package mirror

import (
	"context"
	"fmt"
	"strings"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/state/table"
)

// checkNotOrigin refuses the very table that the producer reads the type from, where a mirror would delete
// the rows that it may not see and overwrite newer values. A table that another feed tracks, or this one as
// another type, is a link in a chain of mirrors.
func (t *target) checkNotOrigin(ctx context.Context, tx sqldb.Querier, entityType string, feedID int64) error {
	triggers, err := t.db.triggers(ctx, tx, t.tableName)
	if err != nil {
		return err
	}
	for _, g := range triggers {
		schema, _, captures := strings.Cut(g.function, table.CaptureSuffix(entityType))
		local, err := sqldb.NewDialect(t.db.Name(), schema)
		if !captures || err != nil {
			continue
		}
		var same bool
		err = tx.QueryRowContext(ctx, local.Q(`select exists (select 1 from outfeed.feed where id = $1)`), feedID).Scan(&same)
		if err != nil {
			return fmt.Errorf("table %q is tracked as type %q, and reading %s would tell whether by the producer itself: %v",
				t, entityType, local.Q("outfeed.feed"), err)
		}
		if same {
			return consumer.Permanent(fmt.Errorf("table %q is the one that the producer tracks as type %q, so a mirror would overwrite and delete "+
				"the producer's own rows: name another table or database or, if this database is a copy of the producer's, untrack the table in it",
				t, entityType))
		}
	}
	return nil
}

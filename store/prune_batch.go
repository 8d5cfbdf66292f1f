package store

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/outfeed/outfeed/internal/pace"
	"github.com/outfeed/outfeed/internal/sqldb"
)

// walk moves a step's mark over the type's events, and deletes by its condition in each window.
func (p pruner) walk(ctx context.Context, st step) (total int64, err error) {
	marks, err := readColumn[int64](ctx, p.Store,
		`select coalesce(max(through), 0) from outfeed.prune_marks where entity_type = $1 and step = $2`, p.policy.Type, st.name)
	if err != nil {
		return 0, err
	}
	for after := marks[0]; ; {
		began := time.Now()
		through, full, err := p.window(ctx, st, after)
		if err != nil || through == after {
			return total, err
		}
		var n int
		finished := false
		err = p.db.Write(ctx, func(tx sqldb.Querier) error {
			if n, err = p.remove(ctx, tx, st, after, through); err != nil {
				return err
			}
			// One window of arrivals can supersede more than a batch.
			if finished = st.name != stepArrived || n < pruneBatch; !finished {
				return nil
			}
			_, err := tx.ExecContext(ctx, p.db.Q(`insert into outfeed.prune_marks as m (entity_type, step, through) values ($1, $2, $3)
				on conflict (entity_type, step) do update set through = excluded.through where m.through < excluded.through`), p.policy.Type, st.name, through)
			return err
		})
		if err != nil {
			return total, err
		}
		total += int64(n)
		if finished && !full {
			return total, nil
		}
		if finished {
			after = through
		}
		// Resting for as long as the batch took leaves the host half of the time, and SQLite's write lock.
		if err := pace.Sleep(ctx, time.Since(began)); err != nil {
			return total, err
		}
	}
}

// window returns where the step's next batch ends, which is after if there is none, and whether more may follow.
func (p pruner) window(ctx context.Context, st step, after int64) (through int64, full bool, err error) {
	page, err := p.Read(ctx, Query{After: after, Until: math.MaxInt64, Filter: Filter{Types: []string{p.policy.Type}}, MaxEvents: pruneBatch})
	if err != nil {
		return 0, false, err
	}
	through = after
	for _, e := range page.Events {
		// An event dated far ahead by a wrong clock is kept, but must not hold retention up for years.
		if st.name != stepArrived && !e.Time.Before(st.cutoff) && e.Time.Before(p.now.Add(24*time.Hour)) {
			return through, false, nil
		}
		through = e.ID
	}
	return through, len(page.Events) == pruneBatch, nil
}

// remove deletes one batch, and records in the same transaction what readers must know of it.
func (p pruner) remove(ctx context.Context, tx sqldb.Querier, st step, after, through int64) (int, error) {
	if err := p.log.lockRemoval(ctx, tx); err != nil {
		return 0, err
	}
	removed, err := sqldb.All(ctx, tx, func(e *Event) []any { return []any{&e.ID, &e.Type, &e.TenantID} },
		p.db.Q("delete from outfeed.events where "+st.condition+" returning id, event_type, substr(tenant_id, 1, 200)"),
		p.policy.Type, p.log.timeArg(st.cutoff), after, through)
	if err != nil || len(removed) == 0 {
		return 0, err
	}
	var highest int64
	for _, e := range removed {
		highest = max(highest, e.ID)
	}
	// Following the clock keeps prunes rising across a restore, which a plain count would not.
	greatest := p.log.greatest()
	update := fmt.Sprintf(p.db.Q(`update outfeed.feed set prunes = %[1]s(prunes + 1, %[2]d),
		pruned_head = %[1]s(pruned_head, %[3]d, coalesce((select max(id) from outfeed.events), 0))`), greatest, p.now.UnixMicro(), highest)
	if _, err := tx.ExecContext(ctx, update); err != nil {
		return 0, err
	}
	return len(removed), p.raiseFloors(ctx, tx, st, removed)
}

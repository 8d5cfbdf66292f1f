package store

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/state/table"
)

// step runs fn under the write lock, unless another process has taken the step.
func (s sqliteTracks) step(ctx context.Context, t Track, fn func(tx sqldb.Querier) error) error {
	return s.db.Write(ctx, func(tx sqldb.Querier) error {
		result, err := tx.ExecContext(ctx, s.db.Q(`update outfeed.tracks set step = $3 where entity_type = $1 and step = $2`), t.Type, t.Backfill.step, rand.Int64())
		if err != nil {
			return err
		}
		if ours, err := result.RowsAffected(); ours == 0 {
			return err
		}
		return fn(tx)
	})
}

func (s sqliteTracks) writeTombstones(ctx context.Context, t Track, _ *Tip, vanished []int64, checked int64) error {
	insert := s.db.Q(`insert into outfeed.pending (entity_type, entity_id, event_type, tenant_id)
		select entity_type, entity_id, 'deleted', tenant_id from outfeed.events e
		where id in (` + joinIDs(vanished) + `)
		and not exists (` + s.laterEvents() + ` and n.event_type in ('` + strings.Join(capturedTypes, "', '") + `')) order by id`)
	return s.step(ctx, t, func(tx sqldb.Querier) error {
		if _, err := tx.ExecContext(ctx, insert); err != nil {
			return err
		}
		_, err := tx.ExecContext(ctx, s.db.Q(`update outfeed.tracks set checked = $2 where entity_type = $1`), t.Type, checked)
		return err
	})
}

func (s sqliteTracks) writeSnapshots(ctx context.Context, t Track, _ *Tip) error {
	const insert = `insert into outfeed.pending (entity_type, entity_id, event_type, tenant_id, content_type, payload, metadata)
		select $1, substr(id, 1, %d), 'snapshot', tenant, iif(kept, 'application/json', null), iif(kept, state, null),
			iif($2 and not kept, '{"payload_omitted":"too_large"}', null)
		from (select *, substr(state, 1, 1) is '{' as kept from (%s)) where id is not null`
	const advance = `update outfeed.tracks set last_key = $2, rows_done = rows_done + $3,
		backfill = iif($4, 'running', 'finished'), finished_at = iif($4, 0, ` + sqliteHead + `) where entity_type = $1`
	return s.step(ctx, t, func(tx sqldb.Querier) error {
		// The first read finds where the page ends; one statement then copies it.
		page := nextRows(t)
		rows, more, err := t.Table.Read(ctx, tx, page)
		if err != nil {
			return err
		}
		lastKey, live := page.After, 0
		for _, row := range rows {
			if lastKey = row.Position; !row.Dead {
				live++
			}
		}
		page.Rows = len(rows)
		query, err := t.Table.PageQuery(page)
		if err != nil {
			return err
		}
		if _, err := tx.ExecContext(ctx, fmt.Sprintf(s.db.Q(insert), table.MaxChars, query), t.Type, t.History); err != nil {
			return err
		}
		_, err = tx.ExecContext(ctx, s.db.Q(advance), t.Type, lastKey, live, more)
		return err
	})
}

func (sqliteTracks) followingSQL() string {
	return `n.entity_id = e.entity_id and n.id > e.id limit -1 offset 0`
}

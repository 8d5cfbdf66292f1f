package store

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/outfeed/outfeed/internal/sqldb"
	"github.com/outfeed/outfeed/state/table"
)

func (postgresTracks) followingSQL() string {
	return `left(n.entity_id, 200) = left(e.entity_id, 200) and n.id > e.id offset 0`
}

func (s postgresTracks) writeTombstones(ctx context.Context, t Track, tip *Tip, vanished []int64, checked int64) error {
	return s.step(ctx, t, tip, fmt.Sprintf("array[%s]::bigint[], %d, null", joinIDs(vanished), checked))
}

func (s postgresTracks) writeSnapshots(ctx context.Context, t Track, tip *Tip) error {
	page, err := s.withinPartitions(ctx, t, nextRows(t))
	if err != nil {
		return err
	}
	step := func(isolate bool) error {
		page.Isolate = isolate
		query, err := t.Table.PageQuery(page)
		if err != nil {
			return err
		}
		return s.step(ctx, t, tip, "null, null, "+t.Table.Literal(query))
	}
	err = step(false)
	if t.Table.RowFailure(err) {
		return step(true)
	}
	return err
}

// step calls the function backfill as a pass is called, in one message. work is its arguments
// vanished, now_checked and query.
func (s postgresTracks) step(ctx context.Context, t Track, tip *Tip, work string) error {
	call := fmt.Sprintf(s.db.Q(`select * from outfeed.backfill(%s, %d, %d, %d, nullif('%s', '')::pg_snapshot, %s, %s, %d, %d)`),
		t.Table.Literal(t.Type), t.Backfill.step, tip.Epoch, tip.Head, tip.snapshot, work, t.Table.Literal(t.Table.Operators), backfillRows, backfillBytes)
	return s.withPostgres(ctx, func(conn *pgconn.PgConn) error {
		results, err := conn.Exec(ctx, passSettings+call).ReadAll()
		if err != nil {
			return err
		}
		if rows := results[len(results)-1].Rows; len(rows) > 0 {
			return tip.parse(rows[0])
		}
		return nil
	})
}

// withinPartitions narrows a page to the partitions that the type's backfill is for. If this role may
// read one of them only through its parent, the page stays whole.
func (s postgresTracks) withinPartitions(ctx context.Context, t Track, page table.Page) (table.Page, error) {
	if page.Partial || t.Backfill.partitions == "" {
		return page, nil
	}
	const query = `select format('%I.%I', n.nspname, c.relname),
			coalesce(pg_catalog.has_table_privilege(c.oid, 'select') and pg_catalog.has_schema_privilege(n.oid, 'usage')
				and not pg_catalog.row_security_active(c.oid), false)
		from pg_catalog.pg_class c join pg_catalog.pg_namespace n on n.oid = c.relnamespace
		where c.oid in (select id::oid from json_array_elements_text($1::text::json) id) and c.relispartition order by c.oid`
	type partition struct {
		name     string
		readable bool
	}
	found, err := sqldb.All(ctx, s.db.Pool, func(p *partition) []any { return []any{&p.name, &p.readable} }, query, t.Backfill.partitions)
	if err != nil || slices.ContainsFunc(found, func(p partition) bool { return !p.readable }) {
		return page, err
	}
	page.Partial = true
	for _, p := range found {
		page.Partitions = append(page.Partitions, p.name)
	}
	return page, nil
}

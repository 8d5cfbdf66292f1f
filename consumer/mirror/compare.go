package mirror

import (
	"context"
	"database/sql"
	"fmt"
	"hash/maphash"
	"slices"
	"strings"

	"github.com/outfeed/outfeed/internal/sqldb"
	pb "github.com/outfeed/outfeed/proto/outfeed/v1"
	"github.com/outfeed/outfeed/state/table"
)

func (v *verifier) comparePage(ctx context.Context, entities []*pb.Entity) error {
	var rows []row
	before, size := len(v.suspects), 0
	for _, e := range entities {
		size += len(e.GetState().GetJson())
		if r, unfit := v.row(e.GetEntityId(), stateOf(e.GetState())); unfit == nil {
			rows = append(rows, r)
		} else if err := v.unfit(ctx, e.GetEntityId(), unfit); err != nil {
			return err
		}
	}
	err := v.compareRows(ctx, rows)
	if v.report.Rows += len(entities); len(v.suspects) > before {
		v.bytes += size
	}
	return err
}

// unfit notes an entity that cannot be compared, and keeps its row from counting as extra.
func (v *verifier) unfit(ctx context.Context, id string, reason error) error {
	v.suspects = append(v.suspects, suspect{Difference: Difference{Kind: Unfit, EntityID: id, Reason: reason.Error()}})
	if err := v.db.read(ctx, func(tx sqldb.Querier) error { return v.match(ctx, tx, []string{id}) }); !v.db.rejected(err) {
		return err
	}
	return nil
}

// match notes that the producer has these entities.
func (v *verifier) match(ctx context.Context, tx sqldb.Querier, ids []string) error {
	keys, err := v.rowKeys(ctx, tx, ids)
	for key := range keys {
		v.matched = append(v.matched, maphash.String(v.seed, key))
	}
	return err
}

// compareRows has the database compare, since only it knows what its types make of a value.
func (v *verifier) compareRows(ctx context.Context, rows []row) error {
	var suspects []suspect
	err := v.db.read(ctx, func(tx sqldb.Querier) error {
		suspects = nil
		for in := range v.inputs(rows, true) {
			found, err := v.compare(ctx, tx, in)
			if err != nil {
				return err
			}
			suspects = append(suspects, found...)
		}
		return nil
	})
	switch {
	case !v.db.rejected(err):
		v.suspects = append(v.suspects, suspects...)
		return err
	case len(rows) == 1:
		return v.unfit(ctx, rows[0].id, err)
	}
	if err := v.compareRows(ctx, rows[:len(rows)/2]); err != nil {
		return err
	}
	return v.compareRows(ctx, rows[len(rows)/2:])
}

func (v *verifier) compare(ctx context.Context, tx sqldb.Querier, in input) (suspects []suspect, err error) {
	type outcome struct {
		n      int
		rowKey sql.NullString
		// flags has a digit for each of the input's columns, 1 if it differs.
		flags string
	}
	flags := make([]string, len(in.columns))
	for i, c := range in.columns {
		if flags[i] = "'0'"; !c.isKey() {
			flags[i] = "case when " + v.db.differs(c, in.values[i]) + " then '1' else '0' end"
		}
	}
	query := fmt.Sprintf("select u.column1, case when %s then %s end, %s from %s left join %s as t on %s order by 1",
		in.sameKey(), v.rowKey(), strings.Join(flags, " || "), in.from, v.quoted(), in.sameKey())
	outcomes, err := sqldb.All(ctx, tx, func(o *outcome) []any { return []any{&o.n, &o.rowKey, &o.flags} }, query, in.args...)
	for _, o := range outcomes {
		s := suspect{Difference: Difference{Kind: Missing, EntityID: in.rows[o.n-1].id}, row: in.rows[o.n-1]}
		if o.rowKey.Valid {
			s.Kind, v.matched = Changed, append(v.matched, maphash.String(v.seed, o.rowKey.String))
			for i, c := range in.columns {
				if o.flags[i] == '1' {
					s.Columns = append(s.Columns, c.name)
				}
			}
		}
		if s.Kind == Missing || len(s.Columns) > 0 {
			suspects = append(suspects, s)
		}
	}
	return suspects, err
}

// findExtra suspects the rows that none of the producer's has matched.
func (v *verifier) findExtra(ctx context.Context) error {
	slices.Sort(v.matched)
	return v.db.read(ctx, func(tx sqldb.Querier) error {
		v.suspects = nil
		keyed, err := table.Describe(ctx, tx, v.db.Dialect, table.Definition{Schema: v.schema, Name: v.name, Columns: names(v.key)})
		if err != nil {
			return err
		}
		keyed.Key = keyed.Columns // in the producer's order
		rows, err := tx.QueryContext(ctx, fmt.Sprintf("select %s, coalesce(%s, '') from %s as t", v.rowKey(), keyed.ID("t"), v.quoted()))
		if err != nil {
			return err
		}
		defer func() { _ = rows.Close() }()
		for rows.Next() {
			s := suspect{Difference: Difference{Kind: Extra}}
			if err := rows.Scan(&s.rowKey, &s.EntityID); err != nil {
				return err
			}
			if _, matched := slices.BinarySearch(v.matched, maphash.String(v.seed, s.rowKey)); !matched {
				v.suspects = append(v.suspects, s)
			}
		}
		return rows.Err()
	})
}

// rowKeys returns the rowKey of each of the entities that has a row.
func (t *target) rowKeys(ctx context.Context, tx sqldb.Querier, ids []string) (map[string]bool, error) {
	keys := map[string]bool{}
	for ids := range slices.Chunk(ids, maxSuspects) {
		var rows []row
		for _, id := range ids {
			if r, err := t.keyRow(id); err == nil {
				rows = append(rows, r)
			}
		}
		for in := range t.inputs(rows, false) {
			query := fmt.Sprintf("select %s from %s join %s as t on %s", t.rowKey(), in.from, t.quoted(), in.sameKey())
			found, err := sqldb.Column[string](ctx, tx, query, in.args...)
			if err != nil {
				return nil, err
			}
			for _, key := range found {
				keys[key] = true
			}
		}
	}
	return keys, nil
}

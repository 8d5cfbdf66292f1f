package mirror

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/maphash"
	"maps"
	"slices"

	"github.com/outfeed/outfeed/internal/sqldb"
	pb "github.com/outfeed/outfeed/proto/outfeed/v1"
	"github.com/outfeed/outfeed/state/table"
)

// tableCheck compares one table's rows, and then sets aside those that changed at the producer since the
// mirror's last cut at the beginning. Any other row has been the same there throughout, so lag cannot explain it.
type tableCheck struct {
	*rowReader
	opts   VerifyOptions
	recent *recent
	report *Report

	// matched holds a hash of the key of each row that the producer has too: 8 bytes a row.
	matched  []uint64
	seed     maphash.Seed
	suspects []suspect
	bytes    int
}

type suspect struct {
	Difference
	// row is the producer's. rowKey stands for an extra one.
	row    row
	rowKey string
}

// Suspects are judged when there are this many, or their pages have this many bytes.
const (
	maxSuspects     = 10_000
	maxSuspectBytes = 32 << 20
)

var errMustResync = errors.New("it must resync first, which it does when it runs")

func (v *tableCheck) run(ctx context.Context) error {
	for fill := new(pb.FillProgress); !fill.GetDone(); {
		response, err := v.read(ctx, nil, fill.GetToken())
		if err != nil {
			return err
		}
		if !v.record.shows(response.GetTable().GetGeneration()) || !v.record.Filled {
			return errMustResync
		}
		fill = response.GetRows().GetFill()
		if fill == nil {
			return errors.New("the producer sent a page that does not say what follows it")
		}
		err = v.db.read(ctx, func(tx sqldb.Querier) error { return v.comparePage(ctx, tx, response) })
		if err == nil && (fill.GetDone() || len(v.suspects) >= maxSuspects || v.bytes >= maxSuspectBytes) {
			err = v.judge(ctx)
		}
		if err != nil {
			return err
		}
	}
	if err := v.db.read(ctx, func(tx sqldb.Querier) error { return v.findExtra(ctx, tx) }); err != nil {
		return err
	}
	return v.judge(ctx)
}

func (v *tableCheck) comparePage(ctx context.Context, tx sqldb.Querier, response *pb.ReadRowsResponse) error {
	if err := v.fit(ctx, tx, response.GetTable()); err != nil {
		return err
	}
	c, rejected := v.layout.decode(response.GetRows(), everyID)
	entities := len(c.found) + len(rejected)
	var suspects []suspect
	compare := func(rows []row) error {
		outcomes, err := v.table.compare(ctx, tx, rows, false)
		for _, o := range outcomes {
			if !o.rowKey.Valid {
				suspects = append(suspects, suspect{Difference: Difference{Kind: Missing, EntityID: o.row.id}, row: o.row})
				continue
			}
			v.matched = append(v.matched, maphash.String(v.seed, o.rowKey.String))
			if len(o.differing) > 0 {
				suspects = append(suspects, suspect{Difference: Difference{Kind: Changed, EntityID: o.row.id, Columns: o.differing}, row: o.row})
			}
		}
		return err
	}
	err := v.db.sift(ctx, tx, c.found, compare, func(r row, err error) error {
		rejected = append(rejected, v.layout.reject(r.id, err))
		return nil
	})
	if err == nil {
		err = v.match(ctx, tx, idsOfRejected(rejected)) // so that their rows are not extra
	}
	if err != nil {
		return err
	}
	for _, r := range rejected {
		suspects = append(suspects, suspect{Difference: Difference{Kind: Unfit, EntityID: r.id, Reason: r.err.Error()}})
	}
	v.report.Rows += entities
	v.suspects = append(v.suspects, suspects...)
	if len(suspects) > 0 {
		v.bytes += len(response.GetRows().GetLines())
	}
	return nil
}

// match notes that the producer has these entities.
func (v *tableCheck) match(ctx context.Context, tx sqldb.Querier, ids []string) error {
	keys, err := v.table.rowKeys(ctx, tx, ids)
	for key := range keys {
		v.matched = append(v.matched, maphash.String(v.seed, key))
	}
	return err
}

// findExtra suspects the rows that none of the producer's has matched.
func (v *tableCheck) findExtra(ctx context.Context, tx sqldb.Querier) error {
	slices.Sort(v.matched)
	v.suspects = nil
	t := v.table
	keyed, err := table.Describe(ctx, tx, v.db.Dialect, table.Definition{Schema: t.schema, Name: t.name, Columns: names(t.key)})
	if err != nil {
		return err
	}
	keyed.Key = keyed.Columns // in the producer's order
	rows, err := tx.QueryContext(ctx, fmt.Sprintf("select %s, coalesce(%s, '') from %s as t", t.rowKey(), keyed.ID("t"), t.quoted()))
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
}

// judge tells differences from lag, and repairs them. It does so under the checkpoint's lock: whatever
// the mirror has written is then among the recent events, and whatever it writes later wins.
func (v *tableCheck) judge(ctx context.Context) error {
	suspects := v.suspects
	all := len(suspects)
	v.suspects, v.bytes = nil, 0
	if all == 0 {
		return nil
	}
	// Most of the reading is done before the lock is taken.
	if err := v.recent.catchUp(ctx); err != nil {
		return err
	}
	err := v.db.write(ctx, func(tx sqldb.Querier) (err error) {
		if err := v.hold(ctx, tx); err != nil {
			return err
		}
		changed := v.recent.ids[v.entityType]
		if suspects[0].Kind == Extra {
			suspects, err = v.judgeExtra(ctx, tx, suspects, slices.Collect(maps.Keys(changed)))
			return err
		}
		suspects = slices.DeleteFunc(suspects, func(s suspect) bool { return changed[s.EntityID] })
		if !v.opts.Repair {
			return nil
		}
		return v.repair(ctx, tx, suspects)
	})
	if err != nil {
		return err
	}
	v.report.Behind += all - len(suspects)
	for _, s := range suspects {
		s.Type = v.entityType
		v.report.Differences++
		if s.Repaired {
			v.report.Repaired++
		}
		if v.opts.Each != nil {
			v.opts.Each(s.Difference)
		}
	}
	return nil
}

// hold stops the running mirror, and makes sure that it has begun no resync since the comparison did.
func (v *tableCheck) hold(ctx context.Context, tx sqldb.Querier) error {
	if err := v.lockCheckpoint(ctx, tx); err != nil {
		return err
	}
	now, err := v.db.findRecord(ctx, tx, v.name, v.entityType)
	if err != nil {
		return err
	}
	if !now.shows(v.record.Generation) {
		return errors.New("it has begun a resync; try again when it is consistent")
	}
	return v.recent.catchUp(ctx)
}

// repair writes the producer's rows, and compares them again. One that is still not right becomes Unfit.
func (v *tableCheck) repair(ctx context.Context, tx sqldb.Querier, suspects []suspect) error {
	var rows []row
	var ids []string
	for _, s := range suspects {
		if s.Kind != Unfit {
			rows = append(rows, s.row)
			ids = append(ids, s.EntityID)
		}
	}
	failed := map[string]string{}
	p, err := v.layout.publisher(ctx, tx, func(_ context.Context, _ sqldb.Querier, rejected []rejection) error {
		for _, r := range rejected {
			failed[r.id] = r.err.Error()
		}
		return nil
	})
	if err == nil {
		err = p.store(ctx, changes{found: rows}, nil)
	}
	if err != nil {
		return err
	}
	rows = slices.DeleteFunc(rows, func(r row) bool { return failed[r.id] != "" })
	outcomes, err := v.table.compare(ctx, tx, rows, false)
	if err != nil {
		return err
	}
	for _, o := range outcomes {
		if !o.rowKey.Valid || len(o.differing) > 0 {
			failed[o.row.id] = fmt.Sprintf("the table does not keep the values of %q as they are written", o.differing)
		}
	}
	for i, s := range suspects {
		if reason := failed[s.EntityID]; reason != "" {
			suspects[i].Difference = Difference{Kind: Unfit, EntityID: s.EntityID, Reason: reason}
		}
		suspects[i].Repaired = suspects[i].Kind != Unfit
	}
	return v.match(ctx, tx, ids) // so that they are not extra
}

// judgeExtra returns the suspects that are still there and have no recent event. It goes by the table's
// keys, since the producer may spell an id otherwise than this database does.
func (v *tableCheck) judgeExtra(ctx context.Context, tx sqldb.Querier, suspects []suspect, changed []string) ([]suspect, error) {
	t := v.table
	recent, err := t.rowKeys(ctx, tx, changed)
	if err != nil {
		return nil, err
	}
	keys := []string{}
	for _, s := range suspects {
		if !recent[s.rowKey] {
			keys = append(keys, s.rowKey)
		}
	}
	list, _ := json.Marshal(keys) // strings cannot fail
	rows := " from " + t.quoted() + " as t where " + t.rowKey() + " in (" + v.db.elements() + ")"
	present := func() ([]string, error) {
		keys, err := sqldb.Column[string](ctx, tx, "select "+t.rowKey()+rows, string(list))
		slices.Sort(keys)
		return keys, err
	}
	before, err := present()
	after := before
	if err == nil && v.opts.Repair {
		_, err = tx.ExecContext(ctx, "delete"+rows, string(list))
	}
	if err == nil && v.opts.Repair {
		after, err = present()
	}
	var extra []suspect
	for _, s := range suspects {
		_, found := slices.BinarySearch(before, s.rowKey)
		_, left := slices.BinarySearch(after, s.rowKey)
		if found {
			s.Repaired = !left
			extra = append(extra, s)
		}
	}
	return extra, err
}

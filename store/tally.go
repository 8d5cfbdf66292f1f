package store

import (
	"context"
	"fmt"
	"math/bits"
	"time"

	"github.com/outfeed/outfeed/internal/sqldb"
)

// Tally is the number of a type's events in one period.
type Tally struct {
	Type string
	// Period counts steps since 1970.
	Period int64
	Events int64
}

const sampleRows = 2000

// Tally counts the matching events with after < id <= until by type and by period of the length step. A type
// and period can have several tallies, which add up.
//
// The newest events are counted along one of the filter's indexes, as far as SurveyRows go, so that a busy
// neighbour cannot hide them. The rest are estimated if they span more than 2,000 ids: one event of every
// stride is read, and counts stride times.
func (s *Store) Tally(ctx context.Context, filter Filter, after, until int64, step time.Duration) (tallies []Tally, estimated bool, err error) {
	skips, err := s.Skips(ctx)
	if err != nil {
		return nil, false, err
	}
	err = s.survey(ctx, func(tx sqldb.Querier) error {
		tallies = nil
		count := func(rows, conditions string, args sqldb.Args, weight int64) error {
			query := fmt.Sprintf(`with examined as materialized (%s)
				select entity_type, %s / %d, count(*) * %d from examined where true %s group by 1, 2`,
				rows, s.log.millis("time"), step.Milliseconds(), weight, conditions+filter.where(s.log, &args))
			found, err := sqldb.All(ctx, tx, func(t *Tally) []any { return []any{&t.Type, &t.Period, &t.Events} }, s.db.Q(query), args...)
			tallies = append(tallies, found...)
			return err
		}
		paths, reach, err := s.furthestPaths(ctx, tx, filter, after, until)
		if err != nil {
			return err
		}
		for _, p := range paths {
			var args sqldb.Args
			rows := p.rows(&args, idRange(&args, reach, until), "desc")
			conditions := p.filter.where(s.log, &args)
			if err := count(rows, conditions, args, 1); err != nil {
				return err
			}
		}
		sample, stride := sampleIDs(skips, after, reach)
		estimated = stride > 1
		if len(sample) == 0 {
			return nil
		}
		return count(fmt.Sprintf("select %s from outfeed.events where id in (%s)", examinedColumns(filter), joinIDs(sample)), "", nil, stride)
	})
	return tallies, estimated, err
}

// furthestPaths picks the filter's index on which SurveyRows go furthest back. Its paths hold every
// matching event with reach < id <= until. There are none for a filter without an index.
func (s *Store) furthestPaths(ctx context.Context, tx sqldb.Querier, f Filter, after, until int64) (best []path, reach int64, err error) {
	reach = until
	for _, index := range []Filter{{Entities: f.Entities}, {Tenants: f.Tenants}, {Types: f.Types}} {
		if reach == after || len(index.Entities)+len(index.Tenants)+len(index.Types) == 0 {
			continue
		}
		index.Changed = f.Changed
		paths, unseen := s.paths(index), after
		for _, p := range paths {
			next, err := s.unexamined(ctx, tx, p, after, until)
			if err != nil {
				return nil, 0, err
			}
			unseen = max(unseen, next)
		}
		if unseen < reach {
			best, reach = paths, unseen
		}
	}
	return best, reach, nil
}

// sampleIDs picks one of every stride ids above after and up to until, not counting skipped ones.
func sampleIDs(skips Skips, after, until int64) (sample []int64, stride int64) {
	low, high := skips.Rank(after), skips.Rank(until)
	stride = max(1, (high-low+sampleRows-1)/sampleRows)
	// Rounded up to three binary digits, it stays the same from call to call, and so does the sample.
	coarse := max(0, bits.Len64(uint64(stride))-3)
	stride = (stride + 1<<coarse - 1) >> coarse << coarse

	for n := low / stride; n <= high/stride; n++ {
		// The place within each stride varies, or types that take turns would hide each other.
		seed := n % 1000003
		rank := n*stride + seed*seed*7919%1000000007%stride
		if low < rank && rank <= high {
			sample = append(sample, skips.At(rank))
		}
	}
	return sample, stride
}

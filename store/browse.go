package store

import (
	"cmp"
	"context"
	"fmt"
	"math/bits"
	"slices"
	"time"

	"github.com/outfeed/outfeed/internal/sqldb"
)

// Browse returns, newest first and without their bodies, up to limit matching events with
// after < id <= until that are not older than since. next is the until of the following page, which is
// after if there is none. A filter that no index covers can give a short page, even an empty one.
func (s *Store) Browse(ctx context.Context, filter Filter, since time.Time, after, until int64, limit int) (events []Event, next int64, err error) {
	err = s.survey(ctx, func(tx sqldb.Querier) error {
		events, next = nil, after
		for _, p := range s.paths(filter) {
			var args sqldb.Args
			rows := p.rows(&args, "id > "+args.Add(after)+" and id <= "+args.Add(until), "desc")
			rowArgs := slices.Clone(args)
			conditions := p.filter.where(s.log, &args)
			if !since.IsZero() {
				conditions += " and time >= " + args.Add(s.log.timeArg(since))
			}
			query := fmt.Sprintf("select %s, null, null, null from (%s) examined where true %s order by %s limit %d", thinColumns, rows, conditions, p.order("desc"), limit+1)
			found, _, err := scanEvents(ctx, tx, 0, s.db.Q(query), args...)
			if err != nil {
				return err
			}
			if events = append(events, found...); len(found) > limit {
				continue
			}
			var examined, lowest int64
			err = tx.QueryRowContext(ctx, s.db.Q("select count(*), coalesce(min(id), 0) from ("+rows+") examined"), rowArgs...).Scan(&examined, &lowest)
			if err != nil {
				return err
			}
			if examined == SurveyRows {
				next = max(next, lowest-1)
			}
		}
		return nil
	})
	// Below next, some path has not been looked at.
	events = slices.DeleteFunc(events, func(e Event) bool { return e.ID <= next })
	slices.SortFunc(events, func(a, b Event) int { return cmp.Compare(b.ID, a.ID) })
	if len(events) > limit {
		events, next = events[:limit], events[limit].ID
	}
	return events, next, err
}

// Tally is the number of a type's events in one period.
type Tally struct {
	Type string
	// Period counts steps since 1970.
	Period int64
	Events int64
}

const sampleRows = 2000

// Sample counts the matching events with after < id <= until by type and by period of the length step.
// Beyond 2,000 ids it estimates: it reads one event of every stride, and counts it stride times.
func (s *Store) Sample(ctx context.Context, filter Filter, after, until int64, step time.Duration) (tallies []Tally, stride int64, err error) {
	skips, err := s.Skips(ctx)
	if err != nil {
		return nil, 0, err
	}
	sample, stride := sampleIDs(skips, after, until)
	if len(sample) == 0 {
		return nil, stride, nil
	}
	var args sqldb.Args
	query := fmt.Sprintf(`with sample as materialized (
			select entity_type, event_type, tenant_id, entity_id, time from outfeed.events where id in (%s))
		select entity_type, %s / %d, count(*) * %d from sample where true %s group by 1, 2`,
		joinIDs(sample), s.log.millis("time"), step.Milliseconds(), stride, filter.where(s.log, &args))
	err = s.survey(ctx, func(tx sqldb.Querier) error {
		tallies, err = sqldb.All(ctx, tx, func(t *Tally) []any { return []any{&t.Type, &t.Period, &t.Events} }, s.db.Q(query), args...)
		return err
	})
	return tallies, stride, err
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

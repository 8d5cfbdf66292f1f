package store

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/outfeed/outfeed/internal/sqldb"
)

// Browse returns, newest first and without their bodies, up to limit matching events with
// after < id <= until and a time from since to latest, where those are set. next is the until of the
// following page, which is after if there is none. A filter that no index covers can give a short page, even an empty one.
func (s *Store) Browse(ctx context.Context, filter Filter, since, latest time.Time, after, until int64, limit int) (events []Event, next int64, err error) {
	err = s.survey(ctx, func(tx sqldb.Querier) error {
		events, next = nil, after
		for _, p := range s.paths(filter) {
			var args sqldb.Args
			rows := p.rows(&args, idRange(&args, after, until), "desc")
			conditions := p.filter.where(s.log, &args)
			if !since.IsZero() {
				conditions += " and time >= " + args.Add(s.log.timeArg(since))
			}
			if !latest.IsZero() {
				conditions += " and time <= " + args.Add(s.log.timeArg(latest))
			}
			query := fmt.Sprintf("select %s, null, null, null from (%s) examined where true %s order by %s limit %d", thinColumns, rows, conditions, p.order("desc"), limit+1)
			found, _, err := scanEvents(ctx, tx, 0, s.db.Q(query), args...)
			if err != nil {
				return err
			}
			if events = append(events, found...); len(found) > limit {
				continue
			}
			unseen, err := s.unexamined(ctx, tx, p, after, until)
			if err != nil {
				return err
			}
			next = max(next, unseen)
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

// unexamined returns the highest id that SurveyRows along a path, from until down, leave out. That is after if they leave out none.
func (s *Store) unexamined(ctx context.Context, tx sqldb.Querier, p path, after, until int64) (int64, error) {
	var args sqldb.Args
	rows := p.rows(&args, idRange(&args, after, until), "desc")
	var examined, lowest int64
	err := tx.QueryRowContext(ctx, s.db.Q("select count(*), coalesce(min(id), 0) from ("+rows+") examined"), args...).Scan(&examined, &lowest)
	if examined < SurveyRows {
		return after, err
	}
	return lowest - 1, err
}

func idRange(args *sqldb.Args, after, until int64) string {
	return "id > " + args.Add(after) + " and id <= " + args.Add(until)
}

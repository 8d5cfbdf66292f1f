package store

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/outfeed/outfeed/internal/sqldb"
)

// Reads for operators. Each examines a bounded number of rows, whatever the size of the feed.

// SurveyRows is the most rows that a count or a search examines along one index.
const SurveyRows = 10_000

// Backlog counts rows that wait for something.
type Backlog struct {
	Count int64
	// More says that counting stopped at its bound, so there may be more.
	More bool
	// Age is that of the oldest row counted, by the database's clock.
	Age time.Duration
}

func (s *Store) survey(ctx context.Context, read func(tx sqldb.Querier) error) error {
	return s.db.Snapshot(ctx, func(tx sqldb.Querier) error {
		if err := s.log.prepareSurvey(ctx, tx); err != nil {
			return err
		}
		return read(tx)
	})
}

// count counts those of the rows, which are at most SurveyRows, that meet the conditions.
func (s *Store) count(ctx context.Context, tx sqldb.Querier, rows, conditions string, args sqldb.Args) (b Backlog, err error) {
	query := fmt.Sprintf(`select count(*) filter (where true %[1]s), count(*), coalesce(%[2]s - %[3]s, 0) from (%[4]s) examined`,
		conditions, s.db.Millis(), s.log.millis("min(time) filter (where true "+conditions+")"), rows)
	var examined, age int64
	err = tx.QueryRowContext(ctx, s.db.Q(query), args...).Scan(&b.Count, &examined, &age)
	b.More, b.Age = examined == SurveyRows, time.Duration(max(age, 0))*time.Millisecond
	return b, err
}

// Waiting counts the committed events that have no id yet, and leaves them so. SQLite never has any.
func (s *Store) Waiting(ctx context.Context) (Backlog, error) { return s.log.waiting(ctx) }

// Lag counts the events after an id that the filter selects.
func (s *Store) Lag(ctx context.Context, filter Filter, after int64) (lag Backlog, err error) {
	err = s.survey(ctx, func(tx sqldb.Querier) error {
		lag = Backlog{}
		for _, p := range s.paths(filter) {
			var args sqldb.Args
			rows := p.rows(&args, "id > "+args.Add(after), "asc")
			b, err := s.count(ctx, tx, rows, p.filter.where(s.log, &args), args)
			if err != nil {
				return err
			}
			lag = Backlog{Count: lag.Count + b.Count, More: lag.More || b.More, Age: max(lag.Age, b.Age)}
		}
		return nil
	})
	return lag, err
}

// path is the part of a filter that lies along one index. Without a key, that is the primary one.
type path struct {
	syntax     syntax
	key, value string
	partial    string // the index's own condition
	filter     Filter
}

func (s *Store) paths(f Filter) []path {
	var paths []path
	for _, b := range f.branches() {
		p := path{syntax: s.log, filter: b}
		switch {
		case len(b.Entities) == 1:
			p.key, p.value = s.log.indexKey("entity_id"), indexValues(s.log, b.Entities)[0]
		case len(b.Types) == 1:
			p.key, p.value = "entity_type", b.Types[0]
		case len(b.Tenants) == 1 && !slices.Contains(b.Tenants, ""):
			p.key, p.value = s.log.indexKey("tenant_id"), indexValues(s.log, b.Tenants)[0]
			p.partial = " and tenant_id <> ''"
		}
		paths = append(paths, p)
	}
	return paths
}

// rows selects the first SurveyRows events on the path within a range of ids, whether or not they match
// the rest of the filter.
func (p path) rows(args *sqldb.Args, ids, direction string) string {
	columns := examinedColumns(p.filter)
	if p.key != "" {
		condition, column := p.syntax.alongIndex(p.key, args.Add(p.value))
		if column != "" {
			columns += ", " + p.key + " as " + column
		}
		ids += " and " + condition + p.partial
	}
	return fmt.Sprintf("select %s from outfeed.events where %s order by %s limit %d", columns, ids, p.order(direction), SurveyRows)
}

// examinedColumns are those of an event without its body, and any other that the filter reads.
func examinedColumns(f Filter) string {
	if len(f.Changed) > 0 {
		return thinColumns + ", metadata"
	}
	return thinColumns
}

// order is that of rows. A query around them repeats it, and so can stop early instead of sorting them all.
func (p path) order(direction string) string {
	_, column := p.syntax.alongIndex(p.key, "")
	if p.key != "" && column != "" {
		return column + " " + direction + ", id " + direction
	}
	return "id " + direction
}

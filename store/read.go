package store

import (
	"context"
	"fmt"
	"strings"

	"github.com/outfeed/outfeed/internal/sqldb"
)

// Query asks for the first matching events with After < id <= Until. Until must not exceed the head.
type Query struct {
	After, Until int64
	Filter       Filter
	// ExceptTypes leaves out entity types.
	ExceptTypes []string
	// MaxEvents must be at least 1.
	MaxEvents int
	// MaxBodyBytes bounds the page's payloads and metadata, except that the first event is always
	// whole. With 0, events come without payload, content type and metadata.
	MaxBodyBytes int
	// Into is an array that the page may use for its events, or nil.
	Into []Event
}

// Page is the answer to a Query. All of it comes from one snapshot.
type Page struct {
	Events []Event
	// Through is the id up to which the page is complete. It exceeds After unless the range is empty.
	Through int64
	// NextMaxEvents is how many events like these fit a page.
	NextMaxEvents int
	// Tip tells whether the page is of the epoch that the caller expects.
	Tip Tip
	// Floors holds the floors above After of the filter's tenants, for every type.
	Floors []Floor
	// PrunedAt is the head at the last pruning, or 0. Each compacted event has a successor up to there.
	PrunedAt int64
}

// Floor is the highest id that retention has dropped by age from a type.
type Floor struct {
	Type string
	ID   int64
	// Compacted means that the type is compacted, and that no live entity lost its newest event.
	Compacted bool
	// Prunes is what Tip.Prunes became with the last drop.
	Prunes int64
}

// Read returns one page of events in id order.
func (s *Store) Read(ctx context.Context, q Query) (Page, error) {
	if q.MaxEvents < 1 {
		return Page{}, fmt.Errorf("MaxEvents is %d; it must be at least 1", q.MaxEvents)
	}
	var page Page
	var err error
	if s.db.Postgres {
		page, err = s.readPostgres(ctx, q, "select f.pruned_head, t.* from outfeed.feed f, outfeed.tip() t")
	} else {
		page, err = s.readSQLite(ctx, q)
	}
	if err != nil {
		return Page{}, fmt.Errorf("reading events: %w", err)
	}
	return page, nil
}

const thinColumns = "id, time, entity_type, entity_id, event_type, tenant_id"

// eventsSQL selects the columns of the query's events.
func (s *Store) eventsSQL(q Query, columns string) (string, sqldb.Args) {
	var args sqldb.Args
	order := fmt.Sprintf(" order by id limit %d", q.MaxEvents)
	common := fmt.Sprintf("select %s from outfeed.events where id > %d and id <= %d", columns, q.After, q.Until)
	if len(q.ExceptTypes) > 0 {
		common += " and entity_type not in " + sqldb.List(&args, q.ExceptTypes)
	}
	var selects []string
	for _, branch := range q.Filter.branches() {
		selects = append(selects, common+branch.where(s.db.Dialect, &args))
	}
	if s.db.Postgres && len(selects) > 1 {
		// PostgreSQL merges the branches only if each is ordered; SQLite does it unasked.
		return s.db.Q("(" + strings.Join(selects, order+") union all (") + order + ")" + order), args
	}
	return s.db.Q(strings.Join(selects, " union all ") + order), args
}

func (s *Store) floorsSQL(after int64, tenants []string) (string, sqldb.Args) {
	var args sqldb.Args
	query := fmt.Sprintf("select entity_type, max(id), compacted, max(prunes) from outfeed.floors where id > %d", after)
	if len(tenants) > 0 {
		query += " and tenant_id in " + sqldb.List(&args, indexedPrefixes(tenants))
	}
	return s.db.Q(query + " group by entity_type, compacted"), args
}

// leastShare is the fewest bytes that are worth setting aside for each event's body.
const leastShare = 128

// finish sets where the page ends. cut says that events were left out to keep it small, and largest is
// the size of the largest body met.
func (p *Page) finish(q Query, cut bool, largest int) {
	p.Through = max(q.After, q.Until)
	if cut || len(p.Events) == q.MaxEvents {
		p.Through = p.Events[len(p.Events)-1].ID
	}
	p.NextMaxEvents = 1 << 30
	if largest > 0 {
		p.NextMaxEvents = max(1, q.MaxBodyBytes/max(largest, leastShare))
	}
}

// readAll runs one statement on the pool.
func readAll[T any](ctx context.Context, s *Store, fields func(*T) []any, query string, args ...any) (all []T, err error) {
	err = sqldb.WhileBusy(ctx, func() error {
		all, err = sqldb.All(ctx, s.db.Pool, fields, s.db.Q(query), args...)
		return err
	})
	return all, err
}

func readColumn[T any](ctx context.Context, s *Store, query string, args ...any) ([]T, error) {
	return readAll(ctx, s, func(v *T) []any { return []any{v} }, query, args...)
}

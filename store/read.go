package store

import (
	"context"
	"database/sql"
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

func floorFields(f *Floor) []any { return []any{&f.Type, &f.ID, &f.Compacted, &f.Prunes} }

// Read returns one page of events in id order.
func (s *Store) Read(ctx context.Context, q Query) (Page, error) {
	if q.MaxEvents < 1 {
		return Page{}, fmt.Errorf("MaxEvents is %d; it must be at least 1", q.MaxEvents)
	}
	page, err := s.log.readPage(ctx, q)
	if err != nil {
		return Page{}, fmt.Errorf("reading events: %w", err)
	}
	return page, nil
}

const (
	transactionColumn = "coalesce(transaction_id, id)"
	// thinColumns can also be selected from a query that has selected them.
	thinColumns = "id, time, entity_type, entity_id, event_type, tenant_id, " + transactionColumn + " as transaction_id"
)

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
		selects = append(selects, common+branch.where(s.log, &args))
	}
	return s.db.Q(s.log.merge(selects, order)), args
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

const bodyColumns = ", content_type, payload, metadata"

// scanEvents reads rows of thinColumns and bodyColumns through database/sql. It stops, and says so,
// before an event other than the first that would take the bodies past maxBodyBytes.
func scanEvents(ctx context.Context, q sqldb.Querier, maxBodyBytes int, query string, args ...any) (events []Event, cut bool, err error) {
	rows, err := q.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, false, err
	}
	defer func() { _ = rows.Close() }()
	for total := 0; rows.Next(); {
		var e Event
		var contentType sql.NullString
		var metadata []byte
		if err := rows.Scan(&e.ID, timeColumn{&e.Time}, &e.EntityType, &e.EntityID, &e.Type, &e.TenantID, &e.TransactionID, &contentType, &e.Payload, &metadata); err != nil {
			return nil, false, err
		}
		if total += len(e.Payload) + len(metadata); total > maxBodyBytes && len(events) > 0 {
			return events, true, nil
		}
		e.ContentType = contentType.String
		e.setMetadata(metadata)
		// SQLite stores any bytes as text, and one invalid string would fail every client's decoder.
		for _, text := range []*string{&e.EntityType, &e.EntityID, &e.Type, &e.TenantID, &e.ContentType} {
			*text = strings.ToValidUTF8(*text, "\uFFFD")
		}
		events = append(events, e)
	}
	return events, false, rows.Err()
}

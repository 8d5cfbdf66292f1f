package store

import (
	"context"
	"database/sql"
	"strings"

	"github.com/outfeed/outfeed/internal/sqldb"
)

func (s *Store) readSQLite(ctx context.Context, q Query) (page Page, err error) {
	columns := thinColumns + ", null, null, null"
	if q.MaxBodyBytes > 0 {
		columns = thinColumns + bodyColumns
	}
	err = s.db.Snapshot(ctx, func(tx sqldb.Querier) error {
		page = Page{}
		if page.Tip, err = s.sqliteTip(ctx, tx); err != nil {
			return err
		}
		if err := tx.QueryRowContext(ctx, s.db.Q("select pruned_head from outfeed.feed")).Scan(&page.PrunedAt); err != nil {
			return err
		}
		query, args := s.floorsSQL(q.After, q.Filter.Tenants)
		floor := func(f *Floor) []any { return []any{&f.Type, &f.ID, &f.Compacted, &f.Prunes} }
		if page.Floors, err = sqldb.All(ctx, tx, floor, query, args...); err != nil {
			return err
		}
		query, args = s.eventsSQL(q, columns)
		var cut bool
		if page.Events, cut, err = scanEvents(ctx, tx, q.MaxBodyBytes, query, args...); err != nil {
			return err
		}
		page.finish(q, cut, 0)
		return nil
	})
	return page, err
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
		if err := rows.Scan(&e.ID, timeColumn{&e.Time}, &e.EntityType, &e.EntityID, &e.Type, &e.TenantID, &contentType, &e.Payload, &metadata); err != nil {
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

package store

import (
	"fmt"
	"strings"

	"github.com/outfeed/outfeed/internal/sqldb"
)

const (
	insertInto = "insert into outfeed.pending (entity_type, entity_id, event_type, tenant_id, content_type, payload, metadata) "
	// One statement takes about this many bytes, unless it has a single event.
	insertBytes = 16 << 20
)

// Exec runs a statement in the caller's transaction.
type Exec func(query string, args ...any) error

// Append validates every event, then inserts them in order. One event takes one statement.
func (s *Store) Append(exec Exec, events []Event) error {
	for i := range events {
		if err := events[i].Validate(); err != nil {
			if len(events) > 1 {
				return fmt.Errorf("events[%d]: %w", i, err)
			}
			return err
		}
	}
	for len(events) > 0 {
		n, err := s.log.insert(exec, events)
		if err != nil {
			return fmt.Errorf("appending to the outbox: %w", err)
		}
		events = events[n:]
	}
	return nil
}

// fitStatement returns how many of the events one statement takes.
func fitStatement(events []Event) (n int) {
	for size := 0; n < len(events) && size < insertBytes; n++ {
		size += events[n].Size()
	}
	return n
}

// insertStatement returns the statement for rowArgs of n events.
func insertStatement(d sqldb.Dialect, n int) string {
	var args sqldb.Args
	rows := make([]string, n)
	for i := range rows {
		rows[i] = sqldb.List(&args, make([]string, 7))
	}
	return d.Q(insertInto + "values " + strings.Join(rows, ", "))
}

func rowArgs(events []Event) []any {
	args := make([]any, 0, 7*len(events))
	for _, e := range events {
		args = append(args, e.EntityType, e.EntityID, e.Type, e.TenantID, orNull(e.ContentType), orNull(e.Payload), orNull(encodeMetadata(e.Metadata)))
	}
	return args
}

func orNull[T string | []byte](value T) any {
	if len(value) == 0 {
		return nil
	}
	return value
}

package store

import (
	"fmt"
	"math/bits"
	"strings"

	"github.com/outfeed/outfeed/internal/sqldb"
)

// An insert has at most this many rows and, unless it has one, about this many bytes.
// The SQLite driver's time to bind grows with the square of the parameters.
const (
	insertRows  = 256
	sqliteRows  = 16
	insertBytes = 16 << 20
)

// Append validates every event, then inserts them in order through exec, which must run its statements
// in the caller's transaction. One event takes one statement.
func (s *Store) Append(exec func(query string, args ...any) error, events []Event) error {
	metadata := make([]string, len(events))
	for i := range events {
		var err error
		if metadata[i], err = events[i].check(); err != nil {
			if len(events) > 1 {
				return fmt.Errorf("events[%d]: %w", i, err)
			}
			return err
		}
	}
	most := insertRows
	if !s.db.Postgres {
		most = sqliteRows
	}
	for len(events) > 0 {
		n := rowsToInsert(events, most)
		args := make([]any, 0, 7*n)
		for i, e := range events[:n] {
			args = append(args, e.EntityType, e.EntityID, e.Type, e.TenantID, orNull(e.ContentType), orNull(e.Payload), orNull(metadata[i]))
		}
		if err := exec(s.inserts()[bits.Len(uint(n))-1], args...); err != nil {
			return fmt.Errorf("appending to the outbox: %w", err)
		}
		events, metadata = events[n:], metadata[n:]
	}
	return nil
}

// rowsToInsert returns a power of two, so that a connection prepares only a few distinct statements.
func rowsToInsert(events []Event, most int) int {
	n, size := 0, 0
	for n < len(events) && n < most && size < insertBytes {
		size += events[n].Size()
		n++
	}
	return 1 << (bits.Len(uint(n)) - 1)
}

// insertStatements returns the statements for 1, 2, 4 and so on rows.
func insertStatements(d sqldb.Dialect) []string {
	var statements, rows []string
	var args sqldb.Args
	for n := 1; n <= insertRows; n++ {
		rows = append(rows, sqldb.List(&args, make([]string, 7)))
		if n&(n-1) == 0 {
			statements = append(statements, d.Q(
				"insert into outfeed.pending (entity_type, entity_id, event_type, tenant_id, content_type, payload, metadata) values "+
					strings.Join(rows, ", ")))
		}
	}
	return statements
}

func orNull[T string | []byte](value T) any {
	if len(value) == 0 {
		return nil
	}
	return value
}

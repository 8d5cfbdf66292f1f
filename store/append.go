package store

import (
	"encoding/hex"
	"fmt"
	"strings"

	"github.com/outfeed/outfeed/internal/sqldb"
)

const (
	insertInto = "insert into outfeed.pending (entity_type, entity_id, event_type, tenant_id, content_type, payload, metadata) "
	// One statement takes about this many bytes, unless it has a single event.
	insertBytes = 16 << 20
	// The SQLite driver's time to bind grows with the square of the parameters.
	sqliteRows = 16
)

// Append validates every event, then inserts them in order through exec, which must run its statements
// in the caller's transaction. One event takes one statement.
func (s *Store) Append(exec func(query string, args ...any) error, events []Event) error {
	for i := range events {
		if err := events[i].Validate(); err != nil {
			if len(events) > 1 {
				return fmt.Errorf("events[%d]: %w", i, err)
			}
			return err
		}
	}
	for len(events) > 0 {
		n := 0
		for size := 0; n < len(events) && size < insertBytes && (s.db.Postgres || n < sqliteRows); n++ {
			size += events[n].Size()
		}
		insert := s.insertRows
		if s.db.Postgres && n > 1 {
			insert = s.insertArrays
		}
		if err := insert(exec, events[:n]); err != nil {
			return fmt.Errorf("appending to the outbox: %w", err)
		}
		events = events[n:]
	}
	return nil
}

func (s *Store) insertRows(exec func(string, ...any) error, events []Event) error {
	args := make([]any, 0, 7*len(events))
	for _, e := range events {
		args = append(args, e.EntityType, e.EntityID, e.Type, e.TenantID, orNull(e.ContentType), orNull(e.Payload), orNull(encodeMetadata(e.Metadata)))
	}
	return exec(s.inserts()[len(events)-1], args...)
}

// insertStatements returns the statements for 1 to sqliteRows rows.
func insertStatements(d sqldb.Dialect) []string {
	var statements, rows []string
	var args sqldb.Args
	for range sqliteRows {
		rows = append(rows, sqldb.List(&args, make([]string, 7)))
		statements = append(statements, d.Q(insertInto+"values "+strings.Join(rows, ", ")))
	}
	return statements
}

// insertArrays sends an array for each column, so that the statement is as quick to plan for any
// number of events. The arrays go as text, which every driver can send; pgx's encoder for that
// form took a third of an ingest commit.
func (s *Store) insertArrays(exec func(string, ...any) error, events []Event) error {
	var arrays [7]strings.Builder
	for _, e := range events {
		for column, text := range [7]string{e.EntityType, e.EntityID, e.Type, e.TenantID, e.ContentType, hex.EncodeToString(e.Payload), encodeMetadata(e.Metadata)} {
			arrays[column].WriteString(`,"`)
			_, _ = elementEscapes.WriteString(&arrays[column], text)
			arrays[column].WriteByte('"')
		}
	}
	args := make([]any, len(arrays))
	for column := range arrays {
		args[column] = "{" + arrays[column].String()[1:] + "}"
	}
	return exec(s.db.Q(insertInto+`select a, b, c, d, nullif(e, ''), decode(nullif(payload, ''), 'hex'), nullif(metadata, '')
		from unnest($1::text[], $2::text[], $3::text[], $4::text[], $5::text[], $6::text[], $7::text[])
		with ordinality r (a, b, c, d, e, payload, metadata, n) order by n`), args...)
}

var elementEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

func orNull[T string | []byte](value T) any {
	if len(value) == 0 {
		return nil
	}
	return value
}

package store

import (
	"encoding/hex"
	"fmt"
	"strings"
)

func (s *postgresLog) insert(exec Exec, events []Event) (int, error) {
	n := fitStatement(events)
	if n == 1 {
		return n, exec(s.insertOne, rowArgs(events[:1])...)
	}
	return n, s.insertArrays(exec, events[:n])
}

// insertArrays sends an array for each column, so that the statement is as quick to plan for any
// number of events. The arrays go as text, which every driver can send; pgx's encoder for that
// form took a third of an ingest commit.
func (s *postgresLog) insertArrays(exec Exec, events []Event) error {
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

// enclose has nothing to do: each row of pending names its transaction.
func (*postgresLog) enclose(_ Tx, _ bool, write func() error) error { return write() }

func (s *postgresLog) annotate(tx Tx, metadata map[string]string) error {
	if len(metadata) == 0 {
		return nil
	}
	var refusal string
	err := tx.Scan([]any{&refusal}, s.db.Q(`select coalesce(outfeed.add_annotation($1::text::jsonb), '')`), encodeMetadata(metadata))
	if refusal != "" {
		return fmt.Errorf("%w: %s", ErrInvalidEvent, refusal)
	}
	return err
}

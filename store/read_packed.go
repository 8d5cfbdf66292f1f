package store

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

// A long page without bodies is read as one row, in which each column's values are joined. A message
// for each event costs the server and this process half as much again.
const (
	leastPacked = 1024
	separator   = "\x1f"
)

// packedText joins a column. A value that is too long to join safely stands as a separator, and so
// shows in the count, as one that holds a separator does.
func packedText(column string) string {
	return fmt.Sprintf(`string_agg(case when octet_length(%[1]s) <= %[2]d then %[1]s else chr(31) end, chr(31))`, column, MaxEntityIDBytes)
}

var packedColumns = `string_agg(int8send(id), null), string_agg(timestamptz_send(time), null), string_agg(entity_type, chr(31)), ` +
	packedText("entity_id") + `, string_agg(event_type, chr(31)), ` + packedText("tenant_id") + `, string_agg(int8send(transaction_id), null)`

// unpackable reports whether an event without a body keeps its page from being packed.
func unpackable(e Event) bool {
	return e.ContentType != "" || slices.ContainsFunc([]string{e.EntityType, e.EntityID, e.Type, e.TenantID}, func(text string) bool {
		return len(text) > MaxEntityIDBytes || strings.Contains(text, separator)
	})
}

// readPacked reports false if the page has to be read by rows.
func (s *postgresLog) readPacked(ctx context.Context, q Query, tip string) (page Page, ok bool, err error) {
	columns, bodies := thinColumns, "false"
	if q.MaxBodyBytes > 0 {
		columns += ", content_type, body_bytes"
		bodies = "count(*) filter (where content_type is not null or body_bytes is not null) > 0"
	}
	query, args := s.eventsSQL(q, columns)
	var events []Event
	page, err = s.queryPage(ctx, q, tip, pageStep{"select " + packedColumns + ", " + bodies + " from (" + query + ") e", args, binaryResults, func(row [][]byte) error {
		if row[7][0] == 0 {
			events, ok = unpack(row, q.Into)
		}
		return nil
	}})
	if err != nil || !ok {
		return Page{}, false, err
	}
	page.Events = events
	page.finish(q, false, 0)
	return page, true, nil
}

func unpack(row [][]byte, into []Event) ([]Event, bool) {
	ids, times, n := row[0], row[1], len(row[0])/8
	var texts [4]string
	for i := range texts {
		if texts[i] = string(row[2+i]); n > 0 && strings.Count(texts[i], separator) != n-1 {
			return nil, false
		}
	}
	var at [4]int
	next := func(column int) string { // for values this short, a loop is quicker than strings.Cut
		text, start := texts[column], at[column]
		end := start
		for end < len(text) && text[end] != separator[0] {
			end++
		}
		at[column] = end + 1
		return text[start:end]
	}
	events := slices.Grow(into[:0], n)[:n]
	for i := range events {
		e := &events[i]
		*e = Event{}
		e.ID, e.Time = int8Of(ids[8*i:]), timeOf(times[8*i:])
		e.TransactionID = int8Of(row[6][8*i:])
		e.EntityType, e.EntityID, e.Type, e.TenantID = next(0), next(1), next(2), next(3)
		// An aggregate takes its subquery's order in practice, but SQL does not promise it.
		if i > 0 && e.ID <= events[i-1].ID {
			return nil, false
		}
	}
	return events, true
}

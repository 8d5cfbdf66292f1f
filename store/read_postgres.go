package store

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/outfeed/outfeed/internal/sqldb"
)

// Old statistics must not tempt the planner to sort all that is left of the feed for each page.
const readSettings = `select set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),
	set_config('enable_sort', 'off', true), set_config('jit', 'off', true), set_config('max_parallel_workers_per_gather', '0', true)`

// Result formats, 1 for binary. Text is the same bytes in either, and the server sends it faster as text.
var (
	binaryResults = []int16{1}
	eventFormats  = []int16{1, 1, 0, 0, 0, 0, 1, 0, 1, 1, 0}
)

func (s *postgresLog) prepareSurvey(ctx context.Context, tx sqldb.Querier) error {
	_, err := tx.ExecContext(ctx, readSettings)
	return err
}

func (s *postgresLog) readPage(ctx context.Context, q Query) (Page, error) {
	return s.readWire(ctx, q, "select f.pruned_head, t.* from outfeed.feed f, outfeed.tip() t")
}

// readWire decodes a page straight from the wire. tip is the query for its PrunedAt and Tip.
func (s *postgresLog) readWire(ctx context.Context, q Query, tip string) (Page, error) {
	// byRows is the longest page to try no other way. One too long to leave each body its share is asked
	// for only while events have none.
	byRows := leastPacked - 1
	if q.MaxBodyBytes > 0 {
		byRows = max(1, q.MaxBodyBytes/leastShare)
	}
	if q.MaxEvents > byRows {
		if page, ok, err := s.readPacked(ctx, q, tip); ok || err != nil {
			return page, err
		}
		if q.MaxBodyBytes > 0 {
			q.MaxEvents = byRows
		}
	}
	page, err := s.readRows(ctx, q, tip)
	if page.NextMaxEvents > byRows && slices.ContainsFunc(page.Events, unpackable) {
		page.NextMaxEvents = byRows // or each page would be read twice
	}
	return page, err
}

func (s *postgresLog) readRows(ctx context.Context, q Query, tip string) (Page, error) {
	columns, formats := thinColumns, eventFormats[:7]
	if q.MaxBodyBytes > 0 {
		// A running total costs the server more than the rest of the query. Instead each event has an
		// equal share of the bytes, and the page ends before the first one that needs more.
		bodies := "payload, metadata"
		if q.MaxEvents > 1 {
			bodies = fmt.Sprintf("case when body_bytes <= %[1]d then payload end, case when body_bytes <= %[1]d then metadata end", q.MaxBodyBytes/q.MaxEvents)
		}
		columns, formats = columns+", content_type, body_bytes, "+bodies, eventFormats
	}
	query, args := s.eventsSQL(q, columns)
	rows := rowDecoder{events: slices.Grow(q.Into[:0], int(min(int64(q.MaxEvents), max(0, q.Until-q.After))))}
	page, err := s.queryPage(ctx, q, tip, pageStep{query, args, formats, rows.add})
	if err != nil {
		return Page{}, err
	}
	if rows.cut && len(rows.events) == 0 {
		q.MaxEvents = max(1, min(q.MaxEvents/2, q.MaxBodyBytes/max(rows.largest, leastShare)))
		return s.readRows(ctx, q, tip)
	}
	page.Events = rows.events
	page.finish(q, rows.cut, rows.largest)
	return page, nil
}

// pageStep is one statement of a page's transaction.
type pageStep struct {
	query   string
	args    sqldb.Args
	formats []int16
	row     func([][]byte) error
}

// queryPage runs events and reads the rest of the page, in one snapshot and one round trip.
func (s *postgresLog) queryPage(ctx context.Context, q Query, tip string, events pageStep) (Page, error) {
	var page Page
	floors, floorArgs := s.floorsSQL(q.After, q.Filter.Tenants)
	steps := []pageStep{
		{query: "begin isolation level repeatable read, read only"},
		{query: readSettings},
		events,
		{floors, floorArgs, binaryResults, func(row [][]byte) error {
			page.Floors = append(page.Floors, Floor{Type: string(row[0]), ID: int8Of(row[1]), Compacted: row[2][0] == 1, Prunes: int8Of(row[3])})
			return nil
		}},
		// Last, because the lock on events then keeps the table from being replaced in between.
		{query: s.db.Q(tip), row: func(row [][]byte) (err error) {
			page.PrunedAt, err = strconv.ParseInt(string(row[0]), 10, 64)
			return errors.Join(err, page.Tip.parse(row[1:]))
		}},
		{query: "commit"},
	}
	var batch pgconn.Batch
	for _, step := range steps {
		params := make([][]byte, len(step.args))
		for i, arg := range step.args {
			params[i] = fmt.Append([]byte{}, arg) // never nil, which is NULL
		}
		batch.ExecParams(step.query, params, nil, nil, step.formats)
	}
	err := s.withPostgres(ctx, func(conn *pgconn.PgConn) error {
		results := conn.ExecBatch(ctx, &batch)
		for i := 0; results.NextResult(); i++ {
			for r := results.ResultReader(); r.NextRow(); {
				if steps[i].row == nil {
					continue
				}
				if err := steps[i].row(r.Values()); err != nil {
					_ = results.Close()
					return err
				}
			}
		}
		return results.Close()
	})
	return page, err
}

type rowDecoder struct {
	events  []Event
	text    strings.Builder // backs many short strings with one allocation
	cut     bool
	largest int
}

func (d *rowDecoder) add(row [][]byte) error {
	hasBody := len(row) > 7 && row[8] != nil
	if hasBody {
		d.largest = max(d.largest, int(binary.BigEndian.Uint32(row[8])))
		d.cut = d.cut || row[9] == nil && row[10] == nil
	}
	if d.cut {
		return nil
	}
	d.events = append(d.events, Event{})
	e, previous := &d.events[len(d.events)-1], &d.events[max(0, len(d.events)-2)]
	e.ID = int8Of(row[0])
	e.TransactionID = int8Of(row[6])
	e.Time = timeOf(row[1])
	e.EntityType = d.string(row[2], previous.EntityType)
	e.EntityID = d.string(row[3], "")
	e.Type = d.string(row[4], previous.Type)
	e.TenantID = d.string(row[5], previous.TenantID)
	if len(row) > 7 {
		e.ContentType = d.string(row[7], previous.ContentType)
	}
	if hasBody {
		e.Payload = bytes.Clone(row[9])
		e.setMetadata(row[10])
	}
	return nil
}

func (d *rowDecoder) string(value []byte, likely string) string {
	if string(value) == likely {
		return likely
	}
	if d.text.Cap()-d.text.Len() < len(value) {
		d.text = strings.Builder{}
		d.text.Grow(max(len(value), min(4096, 32*cap(d.events))))
	}
	start := d.text.Len()
	d.text.Write(value)
	return d.text.String()[start:]
}

func int8Of(value []byte) int64 { return int64(binary.BigEndian.Uint64(value)) }

// postgresEpoch is 2000-01-01, from which timestamps count, in Unix microseconds.
const postgresEpoch = 946_684_800_000_000

func timeOf(value []byte) time.Time { return time.UnixMicro(int8Of(value) + postgresEpoch).UTC() }

package store

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/outfeed/outfeed/internal/sqldb"
)

// passSettings opens every message that runs a pass. A function cannot make these settings for itself,
// and the host's defaults could break the numbering or cancel a large pass for ever. The message is
// one implicit transaction, so a client that freezes cannot keep the numbering lock.
const passSettings = `set transaction isolation level read committed, read write;
set local synchronous_commit = on; set local statement_timeout = 0; set local lock_timeout = 0;
`

// passMessage calls outfeed.pass with forceEpoch as SQL: true, false or null. The values of last all came from the server.
func (s *postgresLog) passMessage(last Tip, forceEpoch string) string {
	const call = `select * from outfeed.pass(%d, %d, nullif('%s', '')::pg_snapshot, %s)`
	return passSettings + fmt.Sprintf(s.db.Q(call), last.Epoch, last.Head, last.snapshot, forceEpoch)
}

func (s *postgresLog) pass(ctx context.Context, last Tip, peek bool) (Tip, []Event, error) {
	return s.runPass(ctx, last, false, peek)
}

func (s *postgresLog) newEpoch(ctx context.Context) error {
	_, _, err := s.runPass(ctx, Tip{}, true, false)
	return err
}

func (s *postgresLog) ensureEpoch(ctx context.Context, last Tip) error {
	message := s.passMessage(last, "null")
	err := s.withPostgres(ctx, func(conn *pgconn.PgConn) error { return conn.Exec(ctx, message).Close() })
	if err != nil {
		return fmt.Errorf("beginning an epoch: %w", err)
	}
	return nil
}

func (s *postgresLog) waiting(ctx context.Context) (b Backlog, err error) {
	err = s.survey(ctx, func(tx sqldb.Querier) error {
		rows := fmt.Sprintf("select time, entity_type from outfeed.pending order by xid, seq limit %d", SurveyRows)
		b, err = s.count(ctx, tx, rows, " and entity_type <> '*'", nil) // annotations are no events
		return err
	})
	return b, err
}

func (s *postgresLog) runPass(ctx context.Context, last Tip, forceEpoch, peek bool) (tip Tip, events []Event, err error) {
	message := s.passMessage(last, strconv.FormatBool(forceEpoch))
	if peek {
		message += fmt.Sprintf(s.db.Q(`; select * from outfeed.peek(%d)`), last.Head)
	}
	err = s.withPostgres(ctx, func(conn *pgconn.PgConn) error {
		// ReadAll also reports a failed commit, after which the new snapshot must not be used.
		results, err := conn.Exec(ctx, message).ReadAll()
		if err == nil && peek {
			events, err = parsePeeked(results[len(results)-1].Rows)
			results = results[:len(results)-1]
		}
		if err != nil {
			return err
		}
		return tip.parse(results[len(results)-1].Rows[0])
	})
	if err != nil {
		return Tip{}, nil, fmt.Errorf("numbering events: %w", err)
	}
	return tip, events, nil
}

func parsePeeked(rows [][][]byte) ([]Event, error) {
	events := make([]Event, len(rows))
	for i, row := range rows {
		id, idErr := strconv.ParseInt(string(row[0]), 10, 64)
		micros, timeErr := strconv.ParseInt(string(row[1]), 10, 64)
		payload, payloadErr := hex.AppendDecode(nil, row[7])
		transaction, transactionErr := strconv.ParseInt(string(row[9]), 10, 64)
		if err := errors.Join(idErr, timeErr, payloadErr, transactionErr); err != nil {
			return nil, err
		}
		events[i] = Event{
			ID: id, Time: time.UnixMicro(micros).UTC(), EntityType: string(row[2]), EntityID: string(row[3]), Type: string(row[4]),
			TenantID: string(row[5]), ContentType: string(row[6]), Payload: payload, TransactionID: transaction,
		}
		events[i].setMetadata(row[8])
	}
	return events, nil
}

func (t *Tip) fields() []*int64 {
	return []*int64{&t.Feed, &t.Epoch, &t.Head, &t.Stamp, &t.Prunes, &t.Erasures, &t.Tracks}
}

// parse reads a row of outfeed.tip or outfeed.pass in text format.
func (t *Tip) parse(row [][]byte) error {
	fields := t.fields()
	for i, field := range fields {
		var err error
		if *field, err = strconv.ParseInt(string(row[i]), 10, 64); err != nil {
			return errors.New("the outbox tables are incomplete; is a restore running?")
		}
	}
	if len(row) > len(fields) {
		t.snapshot = string(row[len(fields)])
	}
	return nil
}

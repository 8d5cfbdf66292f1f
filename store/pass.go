package store

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// Tip is where the feed stood at one moment.
type Tip struct {
	// Feed is the random identity that the feed got with its first epoch.
	Feed int64
	// Epoch is the current epoch's token, or 0 if no pass has run since the server changed or the file was rewound.
	Epoch int64
	// Head is the highest id handed out.
	Head int64
	// Stamp is the latest time of any event up to Head, in Unix microseconds.
	Stamp int64
	// Prunes, Erasures and Tracks rise with the changes that outdate what a reader holds in memory.
	Prunes, Erasures, Tracks int64

	snapshot string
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

// Sweeping returns the tip in a form that makes the next pass search all waiting rows, not only those
// of transactions that ended since. That finds rows which were copied in with foreign transaction ids.
func (t Tip) Sweeping() Tip {
	t.snapshot = ""
	return t
}

// passSettings opens every message that runs a pass. A function cannot make these settings for itself,
// and the host's defaults could break the numbering or cancel a large pass for ever. The message is
// one implicit transaction, so a client that freezes cannot keep the numbering lock.
const passSettings = `set transaction isolation level read committed, read write;
set local synchronous_commit = on; set local statement_timeout = 0; set local lock_timeout = 0;
`

// Pass gives an id to every event that committed before the call, and returns the new tip. last is the
// result of the caller's previous pass, or zero. Any number of processes may run passes at once, and
// one that finds nothing writes nothing. On SQLite, where events have ids at once, it writes only to
// begin an epoch.
func (s *Store) Pass(ctx context.Context, last Tip) (Tip, error) {
	if !s.db.Postgres {
		return s.sqlitePass(ctx)
	}
	tip, _, err := s.postgresPass(ctx, last, false, false)
	return tip, err
}

// PassAndPeek is Pass, and spares a reader at the head a round trip: it also returns the first events
// after last.Head, as many as are cheap to bring along, which may be none.
func (s *Store) PassAndPeek(ctx context.Context, last Tip) (Tip, []Event, error) {
	if !s.db.Postgres {
		tip, err := s.Pass(ctx, last)
		return tip, nil, err
	}
	return s.postgresPass(ctx, last, false, true)
}

func (s *Store) postgresPass(ctx context.Context, last Tip, forceEpoch, peek bool) (tip Tip, events []Event, err error) {
	// The values all came from the server.
	message := fmt.Sprintf(s.db.Q(`select * from outfeed.pass(%d, %d, nullif('%s', '')::pg_snapshot, %t)`), last.Epoch, last.Head, last.snapshot, forceEpoch)
	if peek {
		message += fmt.Sprintf(s.db.Q(`; select * from outfeed.peek(%d)`), last.Head)
	}
	err = s.withPostgres(ctx, func(conn *pgconn.PgConn) error {
		// ReadAll also reports a failed commit, after which the new snapshot must not be used.
		results, err := conn.Exec(ctx, passSettings+message).ReadAll()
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
		if err := errors.Join(idErr, timeErr, payloadErr); err != nil {
			return nil, err
		}
		events[i] = Event{
			ID: id, Time: time.UnixMicro(micros).UTC(), EntityType: string(row[2]), EntityID: string(row[3]), Type: string(row[4]),
			TenantID: string(row[5]), ContentType: string(row[6]), Payload: payload,
		}
		events[i].setMetadata(row[8])
	}
	return events, nil
}

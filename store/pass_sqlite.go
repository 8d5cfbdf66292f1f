package store

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/outfeed/outfeed/internal/sqldb"
)

// sqliteSequence is one less than the next event's id. It is above the head from a skip until that event.
const sqliteSequence = `coalesce((select seq from sqlite_sequence where name = 'outfeed.events'), 0)`

const sqliteHead = `coalesce(
	(select first_id - 1 from (select first_id, skipped from outfeed.epochs order by n desc limit 1)
		where skipped > 0 and first_id + skipped > ` + sqliteSequence + `), ` + sqliteSequence + `)`

// sqliteRewound is true if the file has lost what a mark ($1 to $5) knew of, and no epoch has skipped past that.
const sqliteRewound = `case
	when id <> $1 then false
	when ` + sqliteSequence + ` >= $5
		and coalesce((select high_time from outfeed.events where id <= $3 order by id desc limit 1), 0) <= $4
		and (select true from outfeed.epochs where token = $2 order by n desc limit 1) then false
	else not exists (select 1 from outfeed.epochs where skipped > 0 and first_id + skipped > $5 + 1) end`

// sighting is the file's state, judged against the furthest that it is known to have been.
type sighting struct {
	tip      Tip
	sequence int64
	known    mark
	rewound  bool
}

// sight must be the first read of its transaction, so that the mark is no newer than what it sees.
func (s *sqliteLog) sight(ctx context.Context, q sqldb.Querier) (sighting, error) {
	const query = `select id, coalesce((select token from outfeed.epochs order by n desc limit 1), 0), ` + sqliteHead + `,
		coalesce((select high_time from outfeed.events order by id desc limit 1), 0), prunes, erasures, tracks,
		` + sqliteSequence + `, ` + sqliteRewound + ` from outfeed.feed`
	seen := sighting{known: s.witness.furthest()}
	t, m := &seen.tip, seen.known
	row := q.QueryRowContext(ctx, s.db.Q(query), m.Feed, m.Epoch, m.Head, m.Stamp, m.Sequence)
	err := row.Scan(&t.Feed, &t.Epoch, &t.Head, &t.Stamp, &t.Prunes, &t.Erasures, &t.Tracks, &seen.sequence, &seen.rewound)
	return seen, err
}

// tip gives the epoch as 0 if one has to begin. It must be the first read of its transaction.
func (s *sqliteLog) tip(ctx context.Context, q sqldb.Querier) (Tip, error) {
	seen, err := s.sight(ctx, q)
	if err != nil {
		return Tip{}, err
	}
	t := seen.tip
	if seen.rewound {
		t.Epoch = 0
	}
	if t.Epoch != 0 {
		s.witness.advance(seen.known, mark{Feed: t.Feed, Epoch: t.Epoch, Head: t.Head, Stamp: t.Stamp, Sequence: seen.sequence})
	}
	return t, nil
}

func (s *sqliteLog) pass(ctx context.Context, _ Tip, _ bool) (Tip, []Event, error) {
	for {
		var tip Tip
		err := sqldb.WhileBusy(ctx, func() (err error) {
			tip, err = s.tip(ctx, s.db.Pool)
			return err
		})
		if err != nil {
			return Tip{}, nil, err
		}
		if tip.Epoch != 0 {
			return tip, nil, s.witness.save()
		}
		if err := s.beginEpoch(ctx, passing); err != nil {
			return Tip{}, nil, err
		}
	}
}

// ensureEpoch leaves that to the pass, which is never long.
func (*sqliteLog) ensureEpoch(context.Context, Tip) error { return nil }

func (s *sqliteLog) newEpoch(ctx context.Context) error { return s.beginEpoch(ctx, declared) }

func (*sqliteLog) waiting(context.Context) (Backlog, error) { return Backlog{}, nil }

// occasion is why an epoch may begin.
type occasion int

const (
	passing  occasion = iota // one begins if there is none, or the file is rewound
	opening                  // one begins
	declared                 // one begins, and skips
)

func (s *sqliteLog) beginEpoch(ctx context.Context, why occasion) error {
	return s.db.Write(ctx, func(tx sqldb.Querier) error {
		seen, err := s.sight(ctx, tx)
		switch {
		case err != nil:
			return err
		case seen.tip.Epoch == 0: // An unused feed gets its id now, or the copies of a template would all be one feed.
			if _, err := tx.ExecContext(ctx, s.db.Q(`update outfeed.feed set id = $1`), randomToken()); err != nil {
				return err
			}
			return s.insertEpoch(ctx, tx, 0, 1, time.Now())
		case seen.rewound || why == declared:
			return s.skipAhead(ctx, tx, seen)
		case why == opening:
			return s.insertEpoch(ctx, tx, seen.tip.Head, seen.sequence+1, time.Now())
		}
		return nil
	})
}

// skipAhead begins an epoch beyond every id that a lost history can have used. Events that were written
// to a rewound file have taken such ids, and move into the new epoch.
func (s *sqliteLog) skipAhead(ctx context.Context, tx sqldb.Querier, seen sighting) error {
	now := time.Now()
	firstID, err := s.idByClock(ctx, tx, now)
	if err != nil {
		return err
	}
	firstID = max(firstID, seen.sequence+2)
	moveFrom := seen.sequence + 1
	if seen.rewound {
		firstID = max(firstID, seen.known.Sequence+2)
		const firstNew = `select coalesce(min(id), $2) from outfeed.events
			where id > coalesce((select id from outfeed.events where high_time <= $1 order by id desc limit 1), 0)`
		if err := tx.QueryRowContext(ctx, s.db.Q(firstNew), seen.known.Stamp, moveFrom).Scan(&moveFrom); err != nil {
			return err
		}
	}
	epochs, err := sqldb.All(ctx, tx, epochFields, s.db.Q(epochsSQL))
	if err != nil {
		return err
	}
	const move = `update outfeed.events set id = id + %[2]d, transaction_id = iif(transaction_id >= %[1]d, transaction_id + %[2]d, null) where id >= %[1]d;
		update outfeed.tracks set finished_at = finished_at + %[2]d where finished_at >= %[1]d;
		update outfeed.tracks set check_until = check_until + %[2]d where check_until >= %[1]d;
		delete from sqlite_sequence where name = 'outfeed.events';
		insert into sqlite_sequence (name, seq) values ('outfeed.events', %[3]d)`
	shift := firstID - moveFrom
	if _, err := tx.ExecContext(ctx, fmt.Sprintf(s.db.Q(move), moveFrom, shift, seen.sequence+shift)); err != nil {
		return err
	}
	return s.insertEpoch(ctx, tx, SkipsOf(epochs).Settle(moveFrom-1), firstID, now)
}

// idByClock is the id that the feed would have reached by numbering one event every microsecond, which
// none does. The bound keeps a wild clock from taking ids past what a JSON number holds.
func (s *sqliteLog) idByClock(ctx context.Context, tx sqldb.Querier, now time.Time) (int64, error) {
	type start struct {
		id   int64
		time string
	}
	fields := func(e *start) []any { return []any{&e.id, &e.time} }
	starts, err := sqldb.All(ctx, tx, fields, s.db.Q(`select first_id + skipped, time from outfeed.epochs`))
	if err != nil {
		return 0, err
	}
	var id int64
	for _, e := range starts {
		began, err := time.Parse(time.DateTime, e.time)
		if err != nil {
			return 0, fmt.Errorf("reading an epoch's time: %w", err)
		}
		id = max(id, e.id+now.Sub(began).Microseconds())
	}
	return min(id, 1<<52), nil
}

func (s *sqliteLog) insertEpoch(ctx context.Context, tx sqldb.Querier, after, firstID int64, began time.Time) error {
	const insert = `insert into outfeed.epochs (token, first_id, skipped, time) values ($1, $2, $3, $4)`
	_, err := tx.ExecContext(ctx, s.db.Q(insert), randomToken(), after+1, firstID-after-1, began.UTC().Format(time.DateTime+".000000"))
	return err
}

func randomToken() int64 { return rand.Int64N(1<<60) + 1 }

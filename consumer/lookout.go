package consumer

import (
	"context"
	"sync"
	"time"

	"github.com/outfeed/outfeed/internal/sqldb"
)

// lookout reads what operators and rivals have done, in one query for all of a process's mirrors in one
// store. A mirror asks the database itself only when that shows something, so idle ones cost next to nothing.
type lookout struct {
	db    sqldb.DB
	users int // guarded by lookouts

	// reading is a lock that a cancelled mirror need not wait for.
	reading chan struct{}
	at      time.Time
	seen    map[string]sighting
}

// sighting is one consumer's checkpoint and claim.
type sighting struct {
	checkpoint Checkpoint
	purpose    purpose
	// asked says that it has been challenged or reset, or has a dead letter to retry.
	asked bool
}

// lookouts has one for each store that a running mirror uses.
var lookouts = struct {
	sync.Mutex
	of map[sqldb.DB]*lookout
}{of: map[sqldb.DB]*lookout{}}

// joinLookout sets the loop's lookout, if it is a mirror's, until leave is called.
func (l *loop) joinLookout() (leave func()) {
	if l.traits.Copier == nil || l.traits.Store == nil || l.traits.Store.db != l.cfg.DeadLetters.db {
		return func() {}
	}
	db := l.traits.Store.db
	lookouts.Lock()
	defer lookouts.Unlock()
	if lookouts.of[db] == nil {
		lookouts.of[db] = &lookout{db: db, reading: make(chan struct{}, 1)}
	}
	l.lookout = lookouts.of[db]
	l.lookout.users++
	return func() {
		lookouts.Lock()
		defer lookouts.Unlock()
		l.lookout.users--
		if l.lookout.users == 0 {
			delete(lookouts.of, db)
		}
	}
}

// undisturbed returns the stored checkpoint of a moment ago, if nobody wanted anything of the consumer then.
func (l *loop) undisturbed(ctx context.Context) (_ Checkpoint, ok bool) {
	if l.lookout == nil {
		return Checkpoint{}, false
	}
	seen := l.lookout.look(ctx, min(l.cfg.Heartbeat, time.Second)/2)[l.cfg.Name]
	return seen.checkpoint, seen.checkpoint.Valid && seen.purpose == l.purpose && !seen.asked
}

// look returns nothing after a failure, which each consumer then meets and reports itself.
func (o *lookout) look(ctx context.Context, maxAge time.Duration) map[string]sighting {
	select {
	case o.reading <- struct{}{}:
	case <-ctx.Done():
		return nil
	}
	defer func() { <-o.reading }()
	if time.Since(o.at) < maxAge {
		return o.seen
	}
	type row struct {
		name string
		sighting
	}
	const query = `select c.consumer, c.event_id, c.cursor, p.filter, p.target,
		p.challenge <> 0 or p.reset or c.consumer in (select consumer from outfeed.dead_letters where retry)
		from outfeed.checkpoints c join outfeed.purposes p on p.consumer = c.consumer`
	rows, err := sqldb.All(ctx, o.db.Pool, func(r *row) []any {
		r.checkpoint.Valid = true
		return []any{&r.name, &r.checkpoint.ID, &r.checkpoint.Cursor, &r.purpose.filter, &r.purpose.target, &r.asked}
	}, o.db.Q(query))
	o.at = time.Now()
	o.seen = map[string]sighting{}
	for i := 0; err == nil && i < len(rows); i++ {
		o.seen[rows[i].name] = rows[i].sighting
	}
	return o.seen
}

package feed

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/outfeed/outfeed/internal/reporting"
	"github.com/outfeed/outfeed/internal/status"
	"github.com/outfeed/outfeed/store"
)

// ConsumerState says how a consumer is doing.
type ConsumerState = status.State

// The states.
const (
	// ConsumerIdle is connected, and has handled all of its events.
	ConsumerIdle = status.Idle
	// ConsumerActive keeps up: none of its events has waited for 10 s.
	ConsumerActive = status.Active
	// ConsumerBehind makes progress, but has older events to handle.
	ConsumerBehind = status.Behind
	// ConsumerStuck has failed three times in a row, or has not moved for a minute while events waited.
	ConsumerStuck = status.Stuck
	// ConsumerDisconnected has stopped, or has no subscription.
	ConsumerDisconnected = status.Disconnected
)

// Consumer is a reader as the feed last heard of it, which for a running one is up to 2 s ago.
type Consumer struct {
	Identity
	State ConsumerState
	// Checkpoint is the id up to which it has handled everything or, for a connection, been sent everything.
	Checkpoint int64
	// LastSent is the id of the last event sent to a connection.
	LastSent int64
	// Lag counts the events after Checkpoint that its filter selects.
	Lag Backlog
	// PendingErasure is the id that Checkpoint must reach to have passed every erasure in its entity types and
	// tenants, or 0 if it has.
	PendingErasure int64
	// Copies counts the running copies. The other fields are of the one that delivers.
	Copies int
	// Slowest is set for a group, to the shard that Checkpoint is of. Lag counts every shard's events from there.
	Slowest Shard
	// Seen is when it was last known to run.
	Seen time.Time
	// LastError stays after the consumer has recovered. Attempts counts its present failures in a row.
	LastError   string
	LastErrorAt time.Time
	Attempts    int
	// Copy is set for a mirror of tracked types.
	Copy Copy
}

// Consumers returns the named consumers of every replica by name, and then the connections. It writes
// nothing, needs no Run, and its cost does not grow with the feed.
func (f *Feed) Consumers(ctx context.Context) ([]Consumer, error) {
	all, err := f.readers(ctx, f.consumers, f.connections)
	if err != nil {
		return nil, err
	}
	erasures, err := shared(ctx, f.reads, f.store.LastErasures)
	for i := range all {
		c, filter := &all[i], store.Filter(all[i].Filter)
		for _, last := range erasures {
			if last.ID > c.Checkpoint && filter.Reaches(last) {
				c.PendingErasure = max(c.PendingErasure, last.ID)
			}
		}
	}
	return all, err
}

// readers costs a query for each filter and checkpoint that is behind the head.
func (f *Feed) readers(ctx context.Context, lists ...*reporting.List[report]) ([]Consumer, error) {
	head, err := shared(ctx, f.reads, f.storedHead)
	if err != nil {
		return nil, err
	}
	type place struct {
		filter string
		after  int64
	}
	var all []Consumer
	lags := map[place]Backlog{}
	for _, list := range lists {
		rows, err := shared(ctx, f.reads, func(ctx context.Context) ([]reporting.Row[report], error) { return list.Read(ctx, nil) })
		if err != nil {
			return nil, err
		}
		for len(rows) > 0 {
			n := 1
			// One address can have several streams, which are not copies of each other.
			for !list.Transient && n < len(rows) && rows[n].Key == rows[0].Key {
				n++
			}
			row, copies := mostTelling(rows[:n])
			rows = rows[n:]
			r := row.Report
			if !row.Present {
				r.Copy = r.Copy.Stopped()
			}
			at := place{filterJSON(r.filter()), r.Checkpoint}
			if _, counted := lags[at]; !counted && r.Checkpoint < head {
				lags[at], err = f.lag(ctx, r.filter(), r.Checkpoint)
				if err != nil {
					return nil, err
				}
			}
			all = append(all, Consumer{
				Identity: Identity{Name: row.Name, Owner: row.Owner, Connection: list.Transient, Filter: r.filter()},
				State:    judge(row, lags[at]), Checkpoint: r.Checkpoint, LastSent: r.LastSent, Lag: lags[at], Copies: copies, Seen: row.Seen,
				LastError: r.Error, LastErrorAt: r.ErrorAt, Attempts: r.Attempts, Slowest: r.Slowest, Copy: r.Copy,
			})
		}
	}
	return all, nil
}

// mostTelling chooses among the rows of one consumer, and counts the copies that run.
func mostTelling(rows []reporting.Row[report]) (best reporting.Row[report], copies int) {
	best = rows[0]
	for _, row := range rows {
		if row.Present && outranks(row, best) {
			best = row
		}
	}
	for _, row := range rows {
		if row.Present && row.Silent == best.Silent {
			copies++
		}
	}
	return best, copies
}

func judge(row reporting.Row[report], lag Backlog) ConsumerState {
	r := row.Report
	signs := status.Signs{Down: !row.Present, Disconnected: !r.Subscribed, Attempts: r.Attempts}
	if r.Copy.Phase == status.Filling || r.Copy.Phase == status.CatchingUp { // Only a cut moves its checkpoint.
		r.Moved = time.Now()
	}
	return signs.ConsumerState(status.Backlog{Events: lag.Count, More: lag.More, Seconds: lag.Age.Seconds()}, time.Since(r.Moved))
}

// ErrConsumerRunning is the error of [Feed.ForgetConsumer] for a consumer that reports.
var ErrConsumerRunning = errors.New("the consumer is running")

// ForgetConsumer removes a consumer that has gone from the list. It does not touch its checkpoint, which is
// the consumer's own. The error is [ErrConsumerRunning] if it has not gone.
func (f *Feed) ForgetConsumer(ctx context.Context, owner, name string) error {
	if err := (Identity{Name: name, Owner: owner}).check(); err != nil {
		return err
	}
	key := reporting.Key{Owner: owner, Name: name}
	rows, err := shared(ctx, f.reads, func(ctx context.Context) ([]reporting.Row[report], error) { return f.consumers.Read(ctx, &key) })
	if err != nil {
		return err
	}
	if len(rows) > 0 && rows[0].Present || slices.Contains(f.consumers.Local(), key) {
		return fmt.Errorf("%w: stop %.64q first", ErrConsumerRunning, name)
	}
	_, err = shared(ctx, f.reads, func(ctx context.Context) (struct{}, error) { return struct{}{}, f.consumers.Forget(ctx, key) })
	return err
}

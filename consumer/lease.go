package consumer

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/outfeed/outfeed/internal/lease"
	"github.com/outfeed/outfeed/internal/pace"
)

// The protocol that copies in every language follow is in migrations/consumer/postgres/0007_groups.sql.

// errSplit means that the checkpoint is divided among shards.
var errSplit = errors.New("the consumer is split into shards")

// share delivers whatever falls to this copy.
func (l *loop) share(ctx context.Context) error {
	if l.purposes() == nil {
		return l.follow(ctx)
	}
	for {
		if l.cfg.Shards == 1 {
			if err := l.lead(ctx); !errors.Is(err, errSplit) {
				return err
			}
		}
		if err := l.runGroup(ctx); err != nil {
			return err
		}
	}
}

// rollsBack says that an Apply which is cut short, or fenced, leaves nothing behind.
func (l *loop) rollsBack() bool { return l.traits.MaxTransaction > 0 || l.traits.Resync }

func (l *loop) leases() lease.Table {
	return lease.Table{
		DB: l.purposes().db, Name: "outfeed.sink_leases", Logger: l.cfg.Logger,
		Fenced: l.traits.Store != nil && l.rollsBack(),
	}
}

// lead follows the whole feed whenever this copy has the lease. While it waits, it finds out whether the
// holder has only its name in common with it, for then its turn must never come.
func (l *loop) lead(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	var holding atomic.Bool
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer cancel(nil)
	watcher.Go(func() {
		for pause := min(l.cfg.Heartbeat, time.Second); pace.Sleep(ctx, pause) == nil; pause = min(2*pause, time.Minute) {
			if holding.Load() {
				continue
			}
			// Any other failure shows when this copy gets its turn.
			if err := l.checkRivals(ctx); errors.Is(err, ErrOtherPurpose) {
				cancel(err)
			}
		}
	})
	err := l.hold(ctx, func(term context.Context) error {
		holding.Store(true)
		defer holding.Store(false)
		if err := l.retry(term, func() error { return l.checkWhole(term) }); err != nil {
			return err
		}
		return l.follow(term)
	})
	if ctx.Err() == nil {
		return err
	}
	l.catchUpStatus(ctx)
	return context.Cause(ctx)
}

// catchUpStatus gives a copy that stood by the present checkpoint, since the producer remembers only the
// report of the copy that stops last.
func (l *loop) catchUpStatus(ctx context.Context) {
	l.mu.Lock()
	standby := l.status.Standby
	l.mu.Unlock()
	if !standby {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_ = recovering(func() error { // Without it, the last report is only out of date.
		stored, err := l.load(ctx)
		if err == nil {
			l.update(func(s *Status) { s.Checkpoint, l.loaded = stored.ID, true })
		}
		return err
	})
}

func (l *loop) checkWhole(ctx context.Context) error {
	if l.traits.Store == nil {
		return nil
	}
	stored, err := l.traits.Store.loadRow(ctx, l.cfg.Name)
	if shardCount(stored) > 1 {
		return Permanent(errSplit)
	}
	return err
}

// hold calls work for each term of the lease on the loop's checkpoint, and shows the waiting in the status.
func (l *loop) hold(ctx context.Context, work func(term context.Context) error) error {
	asking := retrier{reporter: l.reporter}
	defer asking.reset()
	leases, waiting := l.leases(), false
	leases.Denied = func(err error) {
		if err != nil {
			asking.note(err)
			return
		}
		asking.reset()
		if !waiting {
			waiting = true
			l.cfg.Logger.InfoContext(ctx, "another replica delivers; standing by")
			l.update(func(s *Status) { *s, l.loaded = Status{Standby: true, Warning: s.Warning}, false })
		}
	}
	return leases.Hold(ctx, checkpointKey(l.cfg.Name, l.cfg.shard), func(term context.Context, held *lease.Lease) error {
		asking.reset()
		l.cfg.Logger.InfoContext(ctx, "this replica delivers")
		waiting = false
		l.update(func(s *Status) { s.Standby = false })
		l.term, l.lease = term, held
		return work(term)
	})
}

// lingering returns the context for an Apply with events. On a clean stop it outlasts ctx by
// Config.StopTimeout, so that what has begun is finished and need not be repeated.
func (l *loop) lingering(ctx context.Context) (_ context.Context, done func()) {
	term := l.term
	if term == nil || l.rollsBack() {
		return ctx, func() {}
	}
	call, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		if term.Err() != nil && !errors.Is(context.Cause(term), lease.ErrLost) {
			_ = pace.Sleep(call, l.cfg.StopTimeout)
		}
		cancel()
	})
	return call, func() {
		stop()
		cancel()
	}
}

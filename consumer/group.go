package consumer

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/outfeed/outfeed/internal/lease"
	"github.com/outfeed/outfeed/internal/pace"
	"github.com/outfeed/outfeed/internal/shard"
)

// divideEvery is how often a copy looks at who else runs.
const divideEvery = 250 * time.Millisecond

// errRecounted means that a shard's checkpoint is gone, because the count has changed or it was reset.
var errRecounted = errors.New("the shards have changed")

// group is this copy's part in a consumer with shards.
type group struct {
	*loop
	self *lease.Membership
	fail context.CancelCauseFunc

	tasks   map[duty]task
	running sync.WaitGroup
	// held is the status of each shard that has been this copy's since it last stopped. The reporter guards it.
	held map[*loop]Status
	// own is the failure of the group's own queries.
	own failure
}

// duty is to deliver a shard, or to replace that many shards.
type duty struct {
	shard   shard.Shard
	recount int
}

type task struct {
	ctx  context.Context
	stop context.CancelFunc
}

// runGroup works as one of a group. It returns nil once this copy wants no shards and there are none.
func (l *loop) runGroup(ctx context.Context) error {
	if err := l.retry(ctx, func() error { return l.claim(ctx) }); err != nil {
		return err
	}
	self, err := l.leases().Join(l.cfg.Name+keySeparator, strconv.Itoa(l.cfg.Shards))
	if err != nil {
		return err
	}
	ctx, fail := context.WithCancelCause(ctx)
	g := &group{loop: l, self: self, fail: fail, tasks: map[duty]task{}, held: map[*loop]Status{}}
	defer l.update(func(s *Status) { s.slowest = shard.Shard{} })
	defer g.running.Wait()
	defer self.Leave(ctx)
	defer fail(nil)
	for {
		stored, members, err := g.look(ctx)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err == nil && len(stored) == 1 && l.cfg.Shards == 1 {
			return nil
		}
		if err == nil {
			g.take(ctx, duties(len(stored), members, self.Member))
		}
		g.show(ctx, stored, err)
		if pace.Sleep(ctx, divideEvery) != nil {
			return context.Cause(ctx)
		}
	}
}

func (g *group) look(ctx context.Context) (layout, []lease.Member, error) {
	ctx, cancel := context.WithTimeout(ctx, lease.DefaultTTL)
	defer cancel()
	store := g.traits.Store
	store.db.LeaveStandby(ctx)
	members, err := g.self.Meet(ctx)
	if err != nil {
		return nil, nil, err
	}
	stored, err := store.layout(ctx, store.db.Pool, g.cfg.Name)
	return stored, members, err
}

// duties returns what falls to one member. The stored count holds for as long as any member wants it, so a
// rolling deploy changes it once.
func duties(count int, members []lease.Member, self lease.Member) (own []duty) {
	place := slices.Index(members, self)
	wanted := slices.ContainsFunc(members, func(m lease.Member) bool { return m.Offer == strconv.Itoa(count) })
	switch {
	case place >= 0 && wanted && count > 1:
		for i := place; i < count; i += len(members) {
			own = append(own, duty{shard: shard.Shard{Index: i, Count: count}})
		}
	case place == 0:
		own = append(own, duty{recount: count})
	}
	return own
}

// take starts the duties that are not running, and stops all others.
func (g *group) take(ctx context.Context, own []duty) {
	for d, t := range g.tasks {
		if t.ctx.Err() != nil || !slices.Contains(own, d) {
			t.stop()
			delete(g.tasks, d)
		}
	}
	for _, d := range own {
		if _, running := g.tasks[d]; running {
			continue
		}
		ctx, stop := context.WithCancel(ctx)
		g.tasks[d] = task{ctx, stop}
		g.running.Go(func() {
			defer stop()
			err := g.perform(ctx, d)
			if err != nil && ctx.Err() == nil && !errors.Is(err, errRecounted) {
				g.fail(err)
			}
		})
	}
}

// perform does a duty in a loop of its own, whose status becomes part of the group's.
func (g *group) perform(ctx context.Context, d duty) error {
	cfg := *g.cfg
	cfg.shard = d.shard
	l := &loop{
		reporter: &reporter{cfg: &cfg, blocked: map[*retrier]failure{}},
		conn:     g.conn, sink: g.sink, traits: g.traits, purpose: g.purpose, telemetry: g.telemetry,
	}
	cfg.Observe = func(s Status) { g.merge(func() { g.held[l] = s }) }
	defer g.merge(func() { delete(g.held, l) })
	if d.recount > 0 {
		l.update(func(s *Status) { s.Standby = true })
		return l.recount(ctx, d.recount, nil)
	}
	cfg.Logger = cfg.Logger.With("shard", d.shard.String())
	return l.hold(ctx, l.follow)
}

// recount takes the leases of all count shards, so that none of their handlers runs, and replaces them.
func (l *loop) recount(ctx context.Context, count int, held []*lease.Lease) error {
	if len(held) < count {
		key := checkpointKey(l.cfg.Name, shard.Shard{Index: len(held), Count: count})
		return l.leases().Hold(ctx, key, func(term context.Context, next *lease.Lease) error {
			return l.recount(term, count, append(held, next))
		})
	}
	err := l.retry(ctx, func() error {
		first, err := l.firstCheckpoint(ctx)
		if err != nil {
			return err
		}
		return l.traits.Store.recount(ctx, l.cfg.Name, l.cfg.Shards, first, held)
	})
	if errors.Is(err, ErrMoved) {
		return nil
	}
	if err == nil {
		l.cfg.Logger.InfoContext(ctx, "changed the number of shards", "was", count, "now", l.cfg.Shards)
	}
	return err
}

// firstCheckpoint is where a consumer without a checkpoint begins. All shards must agree on when now is.
func (l *loop) firstCheckpoint(ctx context.Context) (Checkpoint, error) {
	stored, err := l.traits.Store.loadRow(ctx, l.cfg.Name)
	if err != nil || stored.Valid || !l.cfg.FromNow {
		return Checkpoint{Valid: true}, err
	}
	r := newReader(l.reporter, l.conn, Checkpoint{}, Range{Follow: true})
	for opening := range r.responses(ctx) {
		if len(opening.events) > 0 { // A server that tells no head begins with an event.
			return Checkpoint{ID: opening.events[0].ID - 1, Valid: true}, nil
		}
		return opening.end(), nil
	}
	return Checkpoint{}, Permanent(r.err)
}

// show puts the outcome of a look into the status.
func (g *group) show(ctx context.Context, stored layout, err error) {
	if err != nil && g.own.err == nil {
		g.cfg.Logger.ErrorContext(ctx, "cannot read the state of the group; retrying", "error", err)
	}
	g.merge(func() {
		if err != nil {
			g.own = failure{err: err, attempts: g.own.attempts + 1, since: cmp.Or(g.own.since, time.Now())}
			return
		}
		g.own, g.loaded = failure{}, true
		g.status.slowest = stored.slowest()
		g.status.Checkpoint = stored[g.status.slowest.Index].ID
	})
}

// merge makes a change, and gives the copy the status of its shard that is worst off.
func (g *group) merge(change func()) {
	g.update(func(all *Status) {
		change()
		all.Standby, all.Connected, all.ConnErr = true, true, nil
		all.Err, all.Attempts, all.Since = g.own.err, g.own.attempts, g.own.since
		for _, s := range g.held {
			all.Standby = all.Standby && s.Standby
			all.Connected = all.Connected && (s.Connected || s.Standby)
			all.ConnErr = cmp.Or(all.ConnErr, s.ConnErr)
			if s.Head >= all.Head && s.Connected {
				all.Head = s.Head
				g.skips.Store(s.skips)
			}
			if s.Err != nil && (all.Err == nil || s.Since.Before(all.Since)) {
				all.Err, all.Attempts, all.Since = s.Err, s.Attempts, s.Since
			}
		}
		all.Connected = all.Connected && !all.Standby
		g.unreported = cmp.Or(all.Err, g.unreported)
	})
}

// load returns the checkpoint that this loop moves.
func (l *loop) load(ctx context.Context) (Checkpoint, error) {
	if l.cfg.shard.Count == 0 {
		return l.sink.Load(ctx, l.cfg.Name)
	}
	return l.traits.Store.loadRow(ctx, checkpointKey(l.cfg.Name, l.cfg.shard))
}

package lease

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/outfeed/outfeed/internal/pace"
)

// Hold waits until it has the lease on name, and runs work while renewing it. If the lease is taken,
// or cannot be renewed before it may run out, work's context ends with the cause ErrLost; Hold then
// waits for the lease and calls work again, as it does if work returns ErrLost. Otherwise it
// releases the lease and returns what work did. If ctx ends while it waits, it returns ctx's error.
func (t Table) Hold(ctx context.Context, name string, work func(ctx context.Context, l *Lease) error) error {
	for failing := false; ; {
		asked := time.Now()
		attempt, cancel := context.WithTimeout(ctx, t.ttl())
		l, err := t.acquire(attempt, name)
		cancel()
		if err != nil && !failing {
			t.warn(ctx, "cannot ask for a lease; retrying", name, err)
		}
		failing = err != nil
		if l == nil && t.Denied != nil && ctx.Err() == nil {
			t.Denied(err)
		}
		if l != nil {
			if err := l.run(ctx, asked, work); !errors.Is(err, ErrLost) {
				return err
			}
			t.warn(ctx, "lost a lease; waiting to get it back", name, ErrLost)
			t.weed(ctx)
		}
		if pace.Sleep(ctx, t.tick()/4) != nil {
			return ctx.Err()
		}
	}
}

func (l *Lease) run(ctx context.Context, asked time.Time, work func(context.Context, *Lease) error) error {
	// Deferred, since a lease that is still renewed after work has panicked would be nobody's for ever.
	defer l.release(ctx)
	if t := l.table; time.Since(asked) >= t.ttl()-t.tick() {
		return ErrLost // The answer came so late that the term may end before the first renewal.
	}
	l.asked.Store(&asked)
	term, end := context.WithCancelCause(ctx)
	// Renewals outlast ctx, so that work keeps the lease while it winds down.
	renewing, stop := context.WithCancel(context.WithoutCancel(ctx))
	var renewer sync.WaitGroup
	renewer.Go(func() { end(l.keep(renewing)) })
	defer renewer.Wait()
	defer stop()
	err := work(term, l)
	if errors.Is(context.Cause(term), ErrLost) {
		err = ErrLost
	}
	return err
}

// keep renews the lease until ctx ends, or returns ErrLost. The database starts a term after we ask
// for it, so counting from the question errs on the safe side.
func (l *Lease) keep(ctx context.Context) error {
	t := l.table
	for pace.Sleep(ctx, t.tick()) == nil {
		now := time.Now()
		deadline := l.asked.Load().Add(t.ttl() - t.tick())
		if t.Fenced {
			deadline = now.Add(t.ttl())
		}
		attempt, cancel := context.WithDeadline(ctx, deadline)
		held, err := l.renew(attempt)
		late := errors.Is(attempt.Err(), context.DeadlineExceeded)
		cancel()
		lapsed := now.Sub(*l.asked.Load()) >= t.ttl()
		switch {
		case held && lapsed && dialects[t.DB.Name()].remote():
			// Either the transaction that held up the renewals has ended, or its connection went silent
			// with theirs. It would then wait for good, under a lease that is renewed again.
			return ErrLost
		case held:
			l.asked.Store(&now)
		case err == nil, late && !t.Fenced:
			return ErrLost
		case late:
			t.weed(ctx)
		}
	}
	return nil
}

// weed discards the idle connections that have gone silent, on which work would wait with no deadline.
func (t Table) weed(ctx context.Context) {
	if dialects[t.DB.Name()].remote() {
		_ = t.DB.Weed(ctx) // The next statement tells whether it has helped.
	}
}

func (t Table) warn(ctx context.Context, message, name string, err error) {
	if ctx.Err() == nil {
		cmp.Or(t.Logger, slog.Default()).Warn(message, "lease", name, "error", err)
	}
}

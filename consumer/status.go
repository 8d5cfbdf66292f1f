package consumer

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/outfeed/outfeed/internal/fault"
	"github.com/outfeed/outfeed/internal/ids"
	"github.com/outfeed/outfeed/internal/pace"
	"github.com/outfeed/outfeed/internal/shard"
)

// Status is what a running consumer is doing. An idle one is Connected with no Err, a disconnected one
// has a ConnErr, and a stuck one has an Err.
type Status struct {
	// Checkpoint is the id of the stored checkpoint. In a Replay it is how far the replay has come, and in a
	// group that of the slowest shard, whichever copy has it.
	Checkpoint int64
	// Head is the feed's highest id when the producer last told it.
	Head int64
	// Standby says that other copies deliver, and this one has nothing to do.
	Standby bool
	// Connected says that a subscription is open.
	Connected bool
	// ConnErr is why the last subscription failed, until another one opens.
	ConnErr error
	// Err is the failure that has blocked the sink for longest, or the one that ended Run. It holds an
	// [*EventError] if an event is the cause.
	Err error
	// Attempts counts the failures in a row behind Err, and Since is the time of the first.
	Attempts int
	Since    time.Time
	// Warning names the entity types in the filter that the producer does not know, as after a misspelling.
	Warning string
	// Copy is set for a mirror of tracked types.
	Copy CopyStatus

	skips   *ids.Skips // a pointer, so that statuses can be compared
	slowest shard.Shard
}

// Count returns how many ids lie above after and up to until, without those that the producer has
// skipped. Use it in place of a subtraction. The published EventService does not tell its skips.
func (s Status) Count(after, until int64) int64 { return countIDs(s.skips, after, until) }

func countIDs(skips *ids.Skips, after, until int64) int64 {
	if skips == nil {
		return max(0, until-after)
	}
	return max(0, skips.Count(after, until))
}

// reporter keeps the status for the goroutines of one loop.
type reporter struct {
	cfg     *Config
	mu      sync.Mutex
	status  Status
	blocked map[*retrier]failure
	skips   atomic.Pointer[ids.Skips] // as the last subscription was told
	// loaded says that status has the checkpoint. unreported is a failure that the producer has not been
	// told of, which may be over by the next report.
	loaded     bool
	unreported error
}

type failure struct {
	err      error
	attempts int
	since    time.Time
}

func (r *reporter) update(change func(*Status)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.status)
	r.status.skips = r.skips.Load()
	if r.cfg.Observe != nil {
		r.cfg.Observe(r.status)
	}
}

// block records what holds up one retrier, or with the zero value that nothing does.
func (r *reporter) block(who *retrier, f failure) {
	r.update(func(s *Status) {
		if r.blocked[who] = f; f.err == nil {
			delete(r.blocked, who)
		}
		r.unreported = cmp.Or(f.err, r.unreported)
		var oldest failure
		for _, f := range r.blocked {
			if oldest.err == nil || f.since.Before(oldest.since) {
				oldest = f
			}
		}
		s.Err, s.Attempts, s.Since = oldest.err, oldest.attempts, oldest.since
	})
}

// retrier reports and paces the failures in a row of one piece of work.
type retrier struct {
	*reporter
	last  failure
	pause *backoff.ExponentialBackOff
}

// failed logs err and waits before the next attempt. It returns an error if there should be none.
func (r *retrier) failed(ctx context.Context, err error) error {
	if final(ctx, err) {
		return err
	}
	r.note(err)
	pause := r.pause.NextBackOff()
	r.cfg.Logger.ErrorContext(ctx, "the sink failed and is blocked",
		append(describe(err), "attempt", r.last.attempts, "retry_in", pause.Round(time.Millisecond))...)
	return pace.Sleep(ctx, pause)
}

// note shows one more failure in the status.
func (r *retrier) note(err error) {
	if r.last.err == nil {
		r.last.since, r.pause = time.Now(), pace.Backoff(r.cfg.MaxBackoff)
	}
	r.last.err = err
	r.last.attempts++
	r.block(r, r.last)
}

// reset ends a run of failures.
func (r *retrier) reset() {
	if r.last.err != nil {
		r.last = failure{}
		r.block(r, r.last)
	}
}

// retry repeats op until it succeeds or its error is final.
func (r *reporter) retry(ctx context.Context, op func() error) error {
	attempts := retrier{reporter: r}
	defer attempts.reset()
	for {
		err := recovering(op)
		if err == nil {
			return nil
		}
		if err := attempts.failed(ctx, err); err != nil {
			return err
		}
	}
}

// final says that trying the same again is pointless.
func final(ctx context.Context, err error) bool {
	return ctx.Err() != nil || errors.Is(err, ErrMoved) || fault.IsPermanent(err)
}

// describe gives the log attributes of a sink's error.
func describe(err error) []any {
	attrs := []any{slog.Any("error", err)}
	if blamed, ok := errors.AsType[*EventError](err); ok {
		attrs = append(attrs, slog.Int64("event", blamed.Event.ID))
	}
	if panicked, ok := errors.AsType[*panicError](err); ok {
		attrs = append(attrs, slog.String("stack", string(panicked.stack)))
	}
	return attrs
}

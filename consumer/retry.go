package consumer

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/outfeed/outfeed/internal/fault"
	"github.com/outfeed/outfeed/internal/pace"
)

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
	if r.last.err == nil {
		r.last.since, r.pause = time.Now(), pace.Backoff(r.cfg.MaxBackoff)
	}
	r.last.err = err
	r.last.attempts++
	r.block(r, r.last)
	pause := r.pause.NextBackOff()
	r.cfg.Logger.ErrorContext(ctx, "the sink failed and is blocked",
		append(describe(err), "attempt", r.last.attempts, "retry_in", pause.Round(time.Millisecond))...)
	return pace.Sleep(ctx, pause)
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

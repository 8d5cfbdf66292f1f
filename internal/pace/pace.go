// Package pace has the pauses of loops that retry or poll.
package pace

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// Sleep returns nil after d, or the cause of ctx's end if that comes first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}

// Backoff returns pauses that double from 100 ms to about limit.
func Backoff(limit time.Duration) *backoff.ExponentialBackOff {
	return &backoff.ExponentialBackOff{InitialInterval: min(100*time.Millisecond, limit), RandomizationFactor: 0.2, Multiplier: 2, MaxInterval: limit}
}

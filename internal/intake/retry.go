package intake

import (
	"time"

	"github.com/cenkalti/backoff/v5"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// Backoff returns pauses that double from 100 ms to about limit.
func Backoff(limit time.Duration) *backoff.ExponentialBackOff {
	return &backoff.ExponentialBackOff{InitialInterval: min(100*time.Millisecond, limit), RandomizationFactor: 0.2, Multiplier: 2, MaxInterval: limit}
}

// Transient reports whether err is a gRPC status that the same call may not get next time. INTERNAL
// and UNKNOWN count, since that is what broken connections and crashed handlers give.
func Transient(err error) bool {
	s, ok := status.FromError(err)
	switch s.Code() {
	case codes.Unavailable, codes.DeadlineExceeded, codes.ResourceExhausted, codes.Aborted, codes.Canceled, codes.Internal, codes.Unknown:
		return ok
	}
	return false
}

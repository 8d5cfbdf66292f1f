package feed

import (
	"context"
	"time"
)

// LimitWork returns the context that Run's work on tracked tables has, with d as its timeout.
func LimitWork(ctx context.Context, f *Feed, d time.Duration) (context.Context, context.CancelFunc) {
	return f.tail.limit(ctx, d)
}

// IsPassing reports whether a pass of the feed's own is running.
func IsPassing(f *Feed) bool {
	f.tail.mu.Lock()
	defer f.tail.mu.Unlock()
	return f.tail.progress.stepping != 0
}

package feed

import (
	"context"
	"time"
)

// TrackChecker returns a function that checks the tracked tables as Run does when its interval has
// passed, and carries out the backfills that follow.
func TrackChecker(f *Feed) func(context.Context) {
	w := watcher{f: f}
	now := time.Now()
	return func(ctx context.Context) {
		now = now.Add(checkTracksEvery)
		w.step(ctx, now)
		for len(w.running) > 0 {
			w.step(ctx, now)
		}
	}
}

// ShareRequests tells the other replicas what f has asked of Track, as Run does, until ctx ends.
func ShareRequests(ctx context.Context, f *Feed) { f.requests.list.Run(ctx) }

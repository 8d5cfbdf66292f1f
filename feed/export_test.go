package feed

import (
	"context"
	"time"
)

// HoldReads takes one connection of the readers' share until release is called.
func HoldReads(f *Feed) (release func()) {
	_ = f.reads.Acquire(context.Background(), 1)
	return func() { f.reads.Release(1) }
}

// HasPassed reports whether the feed has run a pass that found events.
func HasPassed(f *Feed) bool { return f.tail.view.Load().tip.Head > 0 }

// SetPassPatience sets how long a pass may show no sign of life. Call it before the first pass.
func SetPassPatience(f *Feed, d time.Duration) {
	g := f.tail.guard.(*guard)
	g.patience, g.every = d, d/5
}

// StepCheckingTracks takes steps of Run's work on tracked tables, with a check of them before each.
func StepCheckingTracks(ctx context.Context, f *Feed, steps int) {
	w := watcher{f: f}
	for range steps {
		w.checked = time.Time{}
		w.step(ctx, time.Now())
	}
}

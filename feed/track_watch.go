package feed

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/outfeed/outfeed/store"
)

const (
	// checkTracksEvery is how often Run compares the tracked tables with their definitions.
	checkTracksEvery = 5 * time.Second
	// trackWorkTimeout only gets the background work off a dead connection.
	trackWorkTimeout = 2 * time.Minute
)

// watcher is Run's work on tracked tables: it checks them, and carries out their backfills.
type watcher struct {
	f        *Feed
	checked  time.Time
	count    int64    // Tip.Tracks at the last check
	running  []string // the types with a backfill to carry on
	problems map[string]string
	tip      store.Tip
}

func (f *Feed) watchTracks(ctx context.Context) {
	w := watcher{f: f}
	for ctx.Err() == nil {
		if w.step(ctx); len(w.running) == 0 {
			pause(ctx, 2*idlePoll)
		}
	}
}

// step checks the tables if that is due, and takes one step of each backfill. A backfill that fails is
// taken up again by the next check.
func (w *watcher) step(life context.Context) {
	ctx, cancel := context.WithTimeout(life, trackWorkTimeout)
	defer cancel()
	report := func(what string, err error, attributes ...any) {
		if err != nil && life.Err() == nil && !errors.Is(err, store.ErrBusy) && !errors.Is(err, ErrNotTracked) {
			w.f.log.Error(what, append(attributes, "error", err)...)
		}
	}
	if count := w.f.tail.view.Load().tip.Tracks; count != w.count || time.Since(w.checked) > checkTracksEvery {
		w.count, w.checked = count, time.Now()
		report("cannot check the tracked tables; retrying", w.check(ctx))
	}
	w.running = slices.DeleteFunc(w.running, func(entityType string) bool {
		b, err := w.f.backfillStep(ctx, entityType, &w.tip)
		report("a backfill failed; retrying", err, "type", entityType)
		if err == nil && b.Status == BackfillFinished {
			w.f.log.Info("finished a backfill", "type", entityType, "rows", b.Rows)
		}
		return err != nil || b.Status != BackfillRunning
	})
}

func (w *watcher) check(ctx context.Context) error {
	if _, err := w.f.tail.recent(ctx); err != nil {
		return nil //nolint:nilerr // the tail has logged that the database is down
	}
	all, err := w.f.store.Check(ctx)
	if err != nil {
		return err
	}
	problems, wasRunning := map[string]string{}, w.running
	w.running = nil
	for _, h := range all {
		switch problems[h.Type] = h.Problem; h.Problem {
		case w.problems[h.Type]:
		case "":
			w.f.log.Info("a tracked table is in order again", "type", h.Type)
		default:
			w.f.log.Error("a tracked table has a problem", "type", h.Type, "problem", h.Problem)
		}
		done, failure := w.f.store.Maintain(ctx, h)
		if !errors.Is(failure, store.ErrBusy) {
			err = errors.Join(err, failure)
		}
		if done.Changed {
			w.f.log.Info("adapted to a change in a tracked table", "type", h.Type, "backfill_started", done.Backfill)
		}
		// A backfill that has just ended stays for the step that reports it.
		if !h.Broken && (done.Backfill || h.Backfill.Status == BackfillRunning || slices.Contains(wasRunning, h.Type)) {
			w.running = append(w.running, h.Type)
		}
	}
	w.problems = problems
	return err
}

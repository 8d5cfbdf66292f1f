package feed

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/outfeed/outfeed/internal/pace"
	"github.com/outfeed/outfeed/store"
)

const (
	// checkTracksEvery is how often Run compares the tracked tables with their definitions.
	checkTracksEvery = 5 * time.Second
	// trackWorkTimeout only gets the background work off a dead connection.
	trackWorkTimeout = time.Minute
)

// watcher is Run's work on tracked tables: it checks them, and carries out their backfills.
type watcher struct {
	f *Feed
	// checked is when the last check began. None follows before rested, so that a start which tracks
	// many tables is not checked in full after each.
	checked, rested time.Time
	count           int64    // Tip.Tracks at the last check
	running         []string // the types with a backfill to carry on
	seen            map[string]sighting
	tip             store.Tip
	patterns        patternWatch
}

// sighting is what the last check found of a type.
type sighting struct {
	problem string
	// lost is since when it has had no triggers, and abandoned since when no replica has asked for its definition.
	lost, abandoned time.Time
}

func (f *Feed) watchTracks(ctx context.Context) {
	w := watcher{f: f}
	for ctx.Err() == nil {
		w.step(ctx, time.Now())
		if len(w.running) == 0 {
			_ = pace.Sleep(ctx, 2*idlePoll)
		}
	}
}

// step checks the tables if that is due, and takes one step of each backfill. A backfill that fails is
// taken up again by the next check.
func (w *watcher) step(life context.Context, now time.Time) {
	ctx, cancel := w.f.tail.limit(life, trackWorkTimeout)
	defer cancel()
	report := func(what string, err error, attributes ...any) {
		if err != nil && life.Err() == nil && !errors.Is(err, store.ErrBusy) && !errors.Is(err, ErrNotTracked) {
			w.f.log.Error(what, append(attributes, "error", err)...)
		}
	}
	count := w.f.tail.view.Load().tip.Tracks
	if (count != w.count || w.f.checkDue.Load()) && now.After(w.rested) || now.Sub(w.checked) >= checkTracksEvery {
		w.f.checkDue.Store(false)
		w.count = count
		w.checked = now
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
	began := time.Now()
	patternErr := w.followPatterns(ctx)
	all, err := w.f.store.Check(ctx)
	w.rested = w.checked.Add(5 * time.Since(began))
	if err != nil {
		return err
	}
	w.f.lastCheck.Store(&trackCheck{began: began, health: all, next: w.f.tail.next()})
	var others map[string][]store.Request
	if slices.ContainsFunc(all, w.unmet) {
		others, err = w.f.requests.others(ctx)
		if err != nil {
			return err
		}
	}
	seen, wasRunning := map[string]sighting{}, w.running
	w.running = nil
	for _, h := range all {
		s := w.sight(h, others[h.Type])
		seen[h.Type] = s
		done, failure := w.tend(ctx, h, s)
		if !errors.Is(failure, store.ErrBusy) {
			err = errors.Join(err, failure)
		}
		if done.Changed {
			w.f.tracks.Store(nil)
			w.f.log.Info("adapted to a change in a tracked table", "type", h.Type, "gap", done.Gap, "backfill_started", done.Backfill)
		}
		// A backfill that has just ended stays for the step that reports it.
		if done.Backfill || !h.Broken && (h.Backfill.Status == BackfillRunning || slices.Contains(wasRunning, h.Type)) {
			w.running = append(w.running, h.Type)
		}
	}
	w.seen = seen
	return errors.Join(patternErr, err)
}

func (w *watcher) unmet(h store.Health) bool {
	_, unmet := w.f.requests.unmet(h.Track)
	return unmet
}

// sight compares a type with the last check, and logs a problem that has come or gone.
func (w *watcher) sight(h store.Health, others []store.Request) sighting {
	before := w.seen[h.Type]
	switch h.Problem {
	case before.problem:
	case "":
		w.f.log.Info("a tracked table is in order again", "type", h.Type)
	default:
		w.f.log.Error("a tracked table has a problem", "type", h.Type, "problem", h.Problem)
	}
	s := sighting{problem: h.Problem}
	if h.Lost {
		s.lost = w.since(before.lost)
	}
	switch request, unmet := w.f.requests.unmet(h.Track); {
	case !unmet:
	case slices.Contains(others, h.Request()):
		w.f.requests.yield(h.Type)
	case request.yielded:
		s.abandoned = w.since(before.abandoned)
	}
	return s
}

func (w *watcher) since(earlier time.Time) time.Time {
	if earlier.IsZero() {
		return w.checked
	}
	return earlier
}

// lasted leaves the host's migration time to put a trigger back, and a replica time to restart.
func (w *watcher) lasted(since time.Time) bool {
	return !since.IsZero() && w.checked.Sub(since) >= checkTracksEvery
}

func (w *watcher) tend(ctx context.Context, h store.Health, s sighting) (store.Installation, error) {
	if h.Swapped || w.lasted(s.lost) {
		return w.f.store.Mend(ctx, h.Type)
	}
	done, err := w.f.store.Maintain(ctx, h)
	if err != nil || done.Changed || h.Broken {
		return done, err
	}
	return w.f.takeOver(ctx, h.Track, w.lasted(s.abandoned))
}

package feed

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/outfeed/outfeed/state/table"
	"github.com/outfeed/outfeed/store"
)

// Pattern tracks each table that it matches as a type of the table's name, with all of its columns but
// those that are excluded or named like secrets.
type Pattern = store.Pattern

// PatternWarning names a table that a pattern skips, or a pattern that matches nothing.
type PatternWarning = store.PatternWarning

// patternsKey stands for the patterns among a process's requests. No type has this name.
const patternsKey = "*"

// ownPatterns is what this process has asked of TrackPatterns.
type ownPatterns struct {
	// mu is held while the patterns are set or followed.
	mu    sync.Mutex
	asked bool
	list  []Pattern
	// yielded says that another running replica has been seen to ask for the patterns that hold.
	yielded bool
	logged  []PatternWarning
}

// TrackPatterns tracks every table that a pattern matches. From then on every running replica follows
// the tables and columns that are added, renamed and dropped. A table that cannot be tracked is skipped,
// and named in the log and in Status.
//
// Call it at each start with all patterns, since they replace the stored ones, and after Track, since a
// table that is tracked by name is left alone. The types of a pattern that is left out stay tracked, with
// the columns that they have. It waits for the tables' writers as Track does.
func (f *Feed) TrackPatterns(ctx context.Context, patterns ...Pattern) error {
	patterns = slices.Clone(patterns)
	for i, p := range patterns {
		if err := table.CheckPattern(p.Tables, p.Exclude); err != nil {
			return err
		}
		if slices.ContainsFunc(patterns[:i], func(earlier Pattern) bool { return earlier.Tables == p.Tables }) {
			return table.Problemf("the pattern %q is given twice", p.Tables)
		}
		patterns[i].Exclude = slices.Compact(slices.Sorted(slices.Values(p.Exclude)))
	}
	err := f.whileBusy(ctx, patternsKey, func() error { return f.setPatterns(ctx, patterns) })
	if err == nil {
		err = f.whileBusy(ctx, patternsKey, func() error { return f.followPatterns(ctx, true) })
	}
	if err != nil {
		return fmt.Errorf("tracking patterns: %w", err)
	}
	return nil
}

func (f *Feed) setPatterns(ctx context.Context, patterns []Pattern) error {
	own := &f.patterns
	own.mu.Lock()
	defer own.mu.Unlock()
	others, err := f.requests.others(ctx)
	if err != nil {
		return err
	}
	held, err := f.store.SetPatterns(ctx, patterns, others[patternsKey])
	if err != nil {
		return err
	}
	if held {
		f.log.WarnContext(ctx, "a running replica asks for other patterns, which hold until it stops")
	}
	if len(patterns) > 0 || len(own.list) > 0 {
		f.requests.mu.Lock()
		f.requests.report(patternsKey, store.PatternRequest(patterns))
		f.requests.mu.Unlock()
	}
	own.asked = len(patterns) > 0 || held
	own.list = patterns
	own.yielded = held
	return nil
}

// UntrackPattern removes a pattern, given by its Tables, and untracks its types. It returns ErrNotTracked
// if there is neither.
func (f *Feed) UntrackPattern(ctx context.Context, tables string) error {
	stored, err := f.store.Patterns(ctx)
	if err != nil {
		return err
	}
	found := slices.ContainsFunc(stored.List, func(p Pattern) bool { return p.Tables == tables })
	if err := f.whileBusy(ctx, tables, func() error { return f.store.RemovePattern(ctx, tables) }); err != nil {
		return err
	}
	tracks, err := f.store.Tracks(ctx)
	if err != nil {
		return err
	}
	for _, t := range tracks {
		if t.Pattern == "" || t.Pattern != tables {
			continue
		}
		found = true
		if err := f.Untrack(ctx, t.Type); err != nil && !errors.Is(err, ErrNotTracked) {
			return err
		}
	}
	if !found {
		return fmt.Errorf("there is no pattern %q: %w", tables, ErrNotTracked)
	}
	return f.whileBusy(ctx, tables, func() error { return f.followPatterns(ctx, false) })
}

// followPatterns logs what it changes, and each warning once.
func (f *Feed) followPatterns(ctx context.Context, repair bool) error {
	own := &f.patterns
	own.mu.Lock()
	defer own.mu.Unlock()
	report := func(c store.PatternChange) { f.logPatternChange(ctx, c) }
	warnings, err := f.store.FollowPatterns(ctx, store.PatternRun{Repair: repair, Check: f.trackable, Report: report})
	if err != nil {
		return err
	}
	for _, w := range warnings {
		switch {
		case slices.Contains(own.logged, w):
		case w.Table == "":
			f.log.WarnContext(ctx, "check a pattern", "pattern", w.Pattern, "problem", w.Message)
		default:
			f.log.WarnContext(ctx, "a table that a pattern matches is not published in full", "pattern", w.Pattern, "table", w.Table, "problem", w.Message)
		}
	}
	own.logged = warnings
	return nil
}

func (f *Feed) logPatternChange(ctx context.Context, c store.PatternChange) {
	f.tracks.Store(nil)
	log := f.log.With("pattern", c.Pattern, "type", c.Type, "table", c.Table.String())
	if len(c.Columns) == 0 {
		log.InfoContext(ctx, "untracked a table that has gone or is private")
		return
	}
	log.InfoContext(ctx, "publishing", "columns", strings.Join(c.Columns, ","), "private", strings.Join(c.Private, ","), "backfill_started", c.Backfill)
	// The triggers are in place whether or not this can be told.
	statements, _ := f.store.OwnerStatements(ctx, c.Type)
	f.logOwnerStatements(ctx, c.Type, statements)
}

// patternWatch is what a watcher remembers of the patterns.
type patternWatch struct {
	// stamp is from before the last look at the tables that left nothing to do.
	stamp string
	// abandoned is since when no replica has asked for the patterns that hold.
	abandoned time.Time
}

// followPatterns looks at the tables only if something has changed.
func (w *watcher) followPatterns(ctx context.Context) error {
	var stamp string
	err := w.takeOverPatterns(ctx)
	if err == nil {
		stamp, err = w.f.store.PatternStamp(ctx)
	}
	if err == nil && stamp != w.patterns.stamp {
		err = w.f.followPatterns(ctx, false)
	}
	if err == nil {
		w.patterns.stamp = stamp
	}
	if errors.Is(err, store.ErrBusy) {
		return nil
	}
	return err
}

// takeOverPatterns puts this process's patterns in place of older ones, or of ones whose replicas have stopped.
func (w *watcher) takeOverPatterns(ctx context.Context) error {
	own := &w.f.patterns
	own.mu.Lock()
	defer own.mu.Unlock()
	if !own.asked {
		return nil
	}
	stored, err := w.f.store.Patterns(ctx)
	if err != nil {
		return err
	}
	since := w.patterns.abandoned
	w.patterns.abandoned = time.Time{}
	request := store.PatternRequest(own.list)
	if request == stored.Request() {
		own.yielded = false
		return nil
	}
	others, err := w.f.requests.others(ctx)
	if err != nil {
		return err
	}
	switch {
	case slices.Contains(others[patternsKey], stored.Request()):
		own.yielded = true
	case own.yielded:
		w.patterns.abandoned = w.since(since)
	}
	if stored.Follows(request) || w.lasted(w.patterns.abandoned) {
		_, err = w.f.store.SetPatterns(ctx, own.list, others[patternsKey])
	}
	return err
}

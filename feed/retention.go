package feed

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/outfeed/outfeed/internal/pace"
	"github.com/outfeed/outfeed/store"
)

// Retention says how long the events of one entity type are kept.
type Retention = store.Retention

// Pruned counts the events that retention removes from one entity type.
type Pruned = store.Pruned

func checkRetention(policies []Retention) error {
	for i, r := range policies {
		var problem string
		switch {
		case r.Type == "" || r.Type == "*":
			problem = "Type must name one entity type"
		case slices.ContainsFunc(policies[:i], func(o Retention) bool { return o.Type == r.Type }):
			problem = fmt.Sprintf("type %q has a policy already", r.Type)
		case r.CompactAfter < 0 || r.DeleteAfter < 0 || r.CompactAfter+r.DeleteAfter == 0:
			problem = "CompactAfter or DeleteAfter must be above 0, and neither below"
		default:
			continue
		}
		return fmt.Errorf("feed.Config.Retention[%d]: %s", i, problem)
	}
	return nil
}

// Prune applies Config.Retention now, in small batches. It is safe beside any number of running feeds.
// A type that fails does not stop the others.
func (f *Feed) Prune(ctx context.Context) ([]Pruned, error) {
	results, err := f.eachPolicy(ctx, f.store.Prune)
	f.metrics.prunedAll(ctx, results, err)
	return results, err
}

// Prunable counts what Prune would remove, and removes nothing.
func (f *Feed) Prunable(ctx context.Context) ([]Pruned, error) {
	return f.eachPolicy(ctx, f.store.Prunable)
}

func (f *Feed) eachPolicy(ctx context.Context, apply func(context.Context, Retention) (Pruned, error)) ([]Pruned, error) {
	if _, err := f.tail.sync(ctx); err != nil {
		return nil, err
	}
	var results []Pruned
	var errs []error
	for _, r := range f.config.Retention {
		// Another process may have tracked the type.
		t, err := f.trackedTable(ctx, r.Type, 0)
		if t != nil && dropsLiveEntities(r) {
			err = fmt.Errorf("type %q: %w", r.Type, errUncompacted)
		}
		result := Pruned{Type: r.Type}
		if err == nil {
			result, err = apply(ctx, r)
		}
		results, errs = append(results, result), append(errs, err)
	}
	return results, errors.Join(errs...)
}

func (f *Feed) keepPruning(ctx context.Context) {
	if len(f.config.Retention) == 0 {
		return
	}
	every := time.Minute
	for _, r := range f.config.Retention {
		for _, age := range []time.Duration{r.CompactAfter, r.DeleteAfter} {
			if age > 0 {
				every = min(every, max(age, time.Second))
			}
		}
	}
	for {
		results, err := f.Prune(ctx)
		if err != nil && ctx.Err() == nil {
			f.log.ErrorContext(ctx, "retention failed; it will be tried again", "error", err)
		}
		for _, r := range results {
			if r.Compacted+r.Expired > 0 {
				f.log.DebugContext(ctx, "pruned events", "type", r.Type, "compacted", r.Compacted, "expired", r.Expired)
			}
		}
		if pace.Sleep(ctx, every) != nil {
			return
		}
	}
}
